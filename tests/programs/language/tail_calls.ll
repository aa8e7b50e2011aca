; Tail calls that grow and shrink the arguments use no stack, and others pass on what does not fit in registers.
@seed = global i64 3000000
@format = constant [14 x i8] c"%d %g %s %ld\0A\00"
@expected = constant [21 x i8] c"1 2.5 %d %g %s %ld\0A \00"
@pointer = global ptr @few

define tailcc i64 @many(i64 %n, i64 %sum, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g, i64 %h, i64 %i, i64 %j, i64 %k) noinline {
  %odd = trunc i64 %n to i1
  %next = sub i64 %n, 1
  br i1 %odd, label %again, label %down
again:
  %a = tail call tailcc i64 @many(i64 %next, i64 %sum, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g, i64 %h, i64 %k, i64 %i, i64 %j)
  ret i64 %a
down:
  %difference = sub i64 %i, %k
  %more = add i64 %sum, %difference
  %callee = load volatile ptr, ptr @pointer
  %b = musttail call tailcc i64 %callee(i64 %next, i64 %more)
  ret i64 %b
}

define tailcc i64 @few(i64 %n, i64 %sum) noinline {
  %local = alloca i64, align 64
  store volatile i64 %sum, ptr %local
  %done = icmp slt i64 %n, 0
  br i1 %done, label %exit, label %up
exit:
  ret i64 %sum
up:
  %kept = load volatile i64, ptr %local
  %r = tail call tailcc i64 @many(i64 %n, i64 %kept, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 10, i64 20, i64 23)
  ret i64 %r
}

define [12 x i64] @large(i64 %last) noinline {
  %r = insertvalue [12 x i64] zeroinitializer, i64 %last, 11
  ret [12 x i64] %r
}

define [12 x i64] @forward_large(i64 %last) noinline {
  %more = add i64 %last, 1
  %r = musttail call [12 x i64] @large(i64 %more)
  ret [12 x i64] %r
}

declare i32 @sprintf(ptr, ptr, ...)
declare i32 @strncmp(ptr, ptr, i64)
declare i64 @strlen(ptr)

define i32 @thunk(ptr %buffer, ptr %unused, ...) noinline {
  call i64 @strlen(ptr @format)
  %r = musttail call i32 (ptr, ptr, ...) @sprintf(ptr %buffer, ptr @format, ...)
  ret i32 %r
}

define i32 @main() {
  %buffer = alloca [64 x i8]
  %n = load volatile i64, ptr @seed
  %first = call tailcc i64 @few(i64 %n, i64 0)
  %second = call tailcc i64 @many(i64 0, i64 %first, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 20, i64 0, i64 7)
  %all = call [12 x i64] @forward_large(i64 %second)
  %last = extractvalue [12 x i64] %all, 11
  %wrong_sum = icmp ne i64 %last, 4500001
  call i32 (ptr, ptr, ...) @thunk(ptr %buffer, ptr null, i32 1, double 2.5, ptr @format, i64 4)
  %order = call i32 @strncmp(ptr %buffer, ptr @expected, i64 20)
  %wrong_text = icmp ne i32 %order, 0
  %wrong = or i1 %wrong_sum, %wrong_text
  %status = zext i1 %wrong to i32
  ret i32 %status
}
