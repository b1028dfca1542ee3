"""What cnn1.py … cnn6.py share: `tqc train`, with a default dataset and run folder."""

from pathlib import Path
from typing import Any

import click

from tqc_jax.cli import learning, shared

ROOT = Path(__file__).resolve().parents[1]
OWN, PUBLISHED = ROOT / "data" / "paper", ROOT / "experiments" / "published" / "dataset"


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--dataset", metavar="PATH", help="Default: data/paper, else the published dataset.")
@click.option("--out", metavar="RUN", help="The run folder. Default: runs/cnnN.")
@learning.training_options
@click.pass_context
def main(context: click.Context, dataset: str | None, out: str | None, **options: Any) -> None:
    """Train one CNN of the paper's Table 1, or continue an interrupted training."""
    model = context.obj
    if dataset is None:
        dataset = str(OWN if OWN.exists() else PUBLISHED)
        shared.say(f"Training on {'your' if OWN.exists() else 'the published'} dataset, {dataset}")
    arguments = {"model": model, "dataset": dataset, "out": out or str(ROOT / "runs" / model)}
    shared.run(lambda: context.invoke(learning.train, **arguments, **options))
