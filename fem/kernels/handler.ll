; The entry point that XLA calls, after xla/ffi/api/c_api.h. `loading.py` says for which versions.
; Its first argument holds three sizes, then the numbers of chunks, of threads and of rounds.
%Version = type { i64, ptr, i32, i32 }
%List = type { i64, ptr, i64, ptr, ptr }
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List } ; with XLA's functions and its context
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }
%Query = type { i64, i32, ptr, ptr }
%Api = type { i64, ptr, %Version, ptr, [13 x ptr] }
%Metadata = type { i64, %Version, i32 }
%Request = type { i64, ptr, ptr, ptr, ptr } ; its size in bytes, no extension, and the arguments
%Task = type { ptr, ptr, i64, i64 } ; buffers, sizes, chunks and rounds
%Job = type { %Task, i64, i64, i64 } ; with the chunks taken, those done, and its users

declare i32 @madvise(ptr, i64, i32)
declare i32 @sched_yield()
declare ptr @malloc(i64)
declare void @free(ptr)

define ptr @handler(ptr %frame) #0 {
  %buffers = alloca { [$arguments x ptr], [$results x ptr] }
  %query.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %query = load ptr, ptr %query.at
  %extended = icmp ne ptr %query, null
  br i1 %extended, label %asked, label %execute
asked:
  %kind.at = getelementptr %Query, ptr %query, i32 0, i32 1
  %kind = load i32, ptr %kind.at
  %about = icmp eq i32 %kind, 1
  br i1 %about, label %describe, label %execute
describe:
  %metadata.at = getelementptr %Query, ptr %query, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store %Version { i64 24, ptr null, i32 $major, i32 $minor }, ptr %version.at
  %traits.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits.at
  ret ptr null
execute:
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5, i32 4
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6, i32 4
  %sizes = call ptr @data(ptr %arguments, i64 0)
  %outputs = getelementptr ptr, ptr %buffers, i64 $arguments
  call void @collect(ptr %arguments, i64 1, i64 $arguments, ptr %buffers)
  call void @collect(ptr %results, i64 0, i64 $results, ptr %outputs)
  call void @prepare(ptr %outputs, ptr %sizes)
  call void @run(ptr %frame, ptr %buffers, ptr %sizes)
  ret ptr null
}

define internal i64 @size(ptr %sizes, i64 %index) {
  %at = getelementptr i32, ptr %sizes, i64 %index
  %short = load i32, ptr %at
  %size = zext i32 %short to i64
  ret i64 %size
}

define internal ptr @data(ptr %list.at, i64 %index) {
  %list = load ptr, ptr %list.at
  %buffer.at = getelementptr ptr, ptr %list, i64 %index
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.at
  ret ptr %data
}

define internal void @collect(ptr %list.at, i64 %first, i64 %count, ptr %into) {
entry:
  br label %copy
copy:
  %i = phi i64 [0, %entry], [%next, %copy]
  %index = add i64 %first, %i
  %data = call ptr @data(ptr %list.at, i64 %index)
  %slot = getelementptr ptr, ptr %into, i64 %i
  store ptr %data, ptr %slot
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %copy, label %done
done:
  ret void
}

; Call XLA's function of that number, with the context and up to two more arguments, which fill so
; many bytes of a request. The result says whether it succeeded.
define internal i1 @ask(ptr %frame, i64 %number, i64 %bytes, ptr %first, ptr %second) {
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.at
  %context.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.at
  %error = call ptr @invoke(ptr %api, i64 %number, i64 %bytes, ptr %context, ptr %first, ptr %second)
  %failed = icmp ne ptr %error, null
  br i1 %failed, label %destroy, label %succeeded
destroy: ; XLA_FFI_Error_Destroy
  call ptr @invoke(ptr %api, i64 2, i64 24, ptr %error, ptr null, ptr null)
  ret i1 false
succeeded:
  ret i1 true
}

define internal ptr @invoke(ptr %api, i64 %number, i64 %bytes, ptr %a, ptr %b, ptr %c) {
  %request = alloca %Request
  %sized = insertvalue %Request zeroinitializer, i64 %bytes, 0
  %with.a = insertvalue %Request %sized, ptr %a, 2
  %with.b = insertvalue %Request %with.a, ptr %b, 3
  %whole = insertvalue %Request %with.b, ptr %c, 4
  store %Request %whole, ptr %request
  %function.at = getelementptr %Api, ptr %api, i32 0, i32 4, i64 %number
  %function = load ptr, ptr %function.at
  %error = call ptr %function(ptr %request)
  ret ptr %error
}

; No more threads than XLA's pool has, the caller's included.
define internal i64 @threads(ptr %frame, i64 %wanted) {
  %pool.at = alloca i64
  store i64 1, ptr %pool.at
  call i1 @ask(ptr %frame, i64 12, i64 32, ptr %pool.at, ptr null) ; XLA_FFI_ThreadPool_NumThreads
  %pool = load i64, ptr %pool.at
  %threads = call i64 @llvm.smin(i64 %pool, i64 %wanted)
  ret i64 %threads
}

; XLA's threads take tickets for the chunks, and so does the caller. It waits for the chunks, not for
; the threads, of which a busy pool may send some late. So the job is on the heap, and its last user
; frees it.
define internal void @run(ptr %frame, ptr %buffers, ptr %sizes) {
entry:
  %chunks = call i64 @size(ptr %sizes, i64 3)
  %wanted = call i64 @size(ptr %sizes, i64 4)
  %threads = call i64 @threads(ptr %frame, i64 %wanted)
  %rounds = call i64 @size(ptr %sizes, i64 5)
  %job = call ptr @malloc(i64 64)
  %with.buffers = insertvalue %Task poison, ptr %buffers, 0
  %with.sizes = insertvalue %Task %with.buffers, ptr %sizes, 1
  %with.chunks = insertvalue %Task %with.sizes, i64 %chunks, 2
  %task = insertvalue %Task %with.chunks, i64 %rounds, 3
  %fresh = insertvalue %Job zeroinitializer, %Task %task, 0
  %whole = insertvalue %Job %fresh, i64 %threads, 3
  store %Job %whole, ptr %job
  br label %count
count:
  %running = phi i64 [1, %entry], [%more, %another]
  %few = icmp slt i64 %running, %threads
  br i1 %few, label %another, label %own
another:
  call void @start(ptr %frame, ptr %job)
  %more = add i64 %running, 1
  br label %count
own:
  call void @work(ptr %job)
  call void @await(ptr %job, i64 %chunks)
  call void @leave(ptr %job)
  ret void
}

; A thread that XLA does not send is not missed.
define internal void @start(ptr %frame, ptr %job) {
  %sent = call i1 @ask(ptr %frame, i64 11, i64 40, ptr @help, ptr %job) ; XLA_FFI_ThreadPool_Schedule
  br i1 %sent, label %yes, label %no
yes:
  ret void
no:
  call void @leave(ptr %job)
  ret void
}

define internal void @help(ptr %job) #0 {
  call void @work(ptr %job)
  call void @leave(ptr %job)
  ret void
}

; A round takes every `rounds`-th chunk, and starts when the one before it is done.
define internal void @work(ptr %job) noinline #0 {
  %task = load %Task, ptr %job
  %buffers = extractvalue %Task %task, 0
  %sizes = extractvalue %Task %task, 1
  %chunks = extractvalue %Task %task, 2
  %rounds = extractvalue %Task %task, 3
  %taken.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %done.at = getelementptr %Job, ptr %job, i32 0, i32 2
  br label %take
take:
  %ticket = atomicrmw add ptr %taken.at, i64 1 monotonic
  %left = icmp slt i64 %ticket, %chunks
  br i1 %left, label %do, label %end
do:
  %each = udiv i64 %chunks, %rounds
  %round = udiv i64 %ticket, %each
  %place = urem i64 %ticket, %each
  %before = sub i64 %ticket, %place
  call void @await(ptr %job, i64 %before)
  %first = mul i64 %place, %rounds
  %chunk = add i64 %first, %round
  call void @sweep(ptr %buffers, ptr %sizes, i64 %chunk)
  atomicrmw add ptr %done.at, i64 1 release
  br label %take
end:
  ret void
}

define internal void @await(ptr %job, i64 %chunks) {
  %done.at = getelementptr %Job, ptr %job, i32 0, i32 2
  br label %look
look:
  %done = load atomic i64, ptr %done.at acquire, align 8
  %few = icmp slt i64 %done, %chunks
  br i1 %few, label %wait, label %end
wait:
  call i32 @sched_yield()
  br label %look
end:
  ret void
}

define internal void @leave(ptr %job) {
  %users.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %users = atomicrmw sub ptr %users.at, i64 1 acq_rel
  %last = icmp eq i64 %users, 1
  %unused = select i1 %last, ptr %job, ptr null
  call void @free(ptr %unused)
  ret void
}

; With the processor's estimate of 1/√x, LLVM would turn 1/√0 into NaN.
attributes #0 = { nounwind alignstack=64 "reciprocal-estimates"="none"
                  "prefer-vector-width"="512" "min-legal-vector-width"="512" }
