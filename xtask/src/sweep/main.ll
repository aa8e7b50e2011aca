; Calls each function with every pair of indices, and prints a hash of all that it stores.

@format = internal constant [13 x i8] c"f%ld %016lx\0A\00"
@results = internal global [24 x i64] zeroinitializer, align 16

declare i32 @printf(ptr, ...)

define internal i64 @mix(i64 %start) {
entry:
  br label %word
word:
  %position = phi i64 [ 0, %entry ], [ %next, %word ]
  %hash = phi i64 [ %start, %entry ], [ %mixed, %word ]
  %address = getelementptr i64, ptr @results, i64 %position
  %bits = load i64, ptr %address
  store i64 0, ptr %address
  %sum = add i64 %hash, %bits
  %product = mul i64 %sum, 6364136223846793005
  %high = lshr i64 %product, 29
  %mixed = xor i64 %product, %high
  %next = add i64 %position, 1
  %done = icmp eq i64 %next, 24
  br i1 %done, label %exit, label %word
exit:
  ret i64 %mixed
}

define i32 @main() {
entry:
  %functions = load i64, ptr @function_count
  %indices = load i64, ptr @index_count
  %pairs = mul i64 %indices, %indices
  br label %function
function:
  %number = phi i64 [ 0, %entry ], [ %next_number, %print ]
  %address = getelementptr ptr, ptr @functions, i64 %number
  %callee = load ptr, ptr %address
  br label %call
call:
  %pair = phi i64 [ 0, %function ], [ %next_pair, %call ]
  %hash = phi i64 [ 1, %function ], [ %mixed, %call ]
  %i = udiv i64 %pair, %indices
  %j = urem i64 %pair, %indices
  %sum = add i64 %i, %j
  %k = urem i64 %sum, %indices
  call void %callee(i64 %i, i64 %j, i64 %k, ptr @results)
  %mixed = call i64 @mix(i64 %hash)
  %next_pair = add i64 %pair, 1
  %called = icmp eq i64 %next_pair, %pairs
  br i1 %called, label %print, label %call
print:
  call i32 (ptr, ...) @printf(ptr @format, i64 %number, i64 %mixed)
  %next_number = add i64 %number, 1
  %done = icmp eq i64 %next_number, %functions
  br i1 %done, label %exit, label %function
exit:
  ret i32 0
}
