"""The keys of study files: their checked types, and what is said of a wrong one."""
