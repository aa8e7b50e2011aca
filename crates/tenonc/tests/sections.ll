; Every kind of symbol and data. `main` returns the number of the first check that fails.
target triple = "x86_64-unknown-linux-gnu"

$shared = comdat any
$unnamed_group = comdat any

@order = internal global i32 0
@zeros = global [3000000 x i64] zeroinitializer
@data = global { i8, i32, ptr } { i8 1, i32 2, ptr getelementptr (i8, ptr @text, i64 4) }
@text = private unnamed_addr constant [8 x i8] c"a\22\5C\0Abcd\00"
@wide = private unnamed_addr constant [3 x i16] [i16 256, i16 7, i16 0]
@number = private unnamed_addr constant i64 77
@pointers = constant [2 x ptr] [ptr @wide, ptr @number]
@distances = internal constant [2 x i32] [i32 0, i32 trunc (i64 sub (i64 ptrtoint (ptr @order to i64), i64 ptrtoint (ptr @distances to i64)) to i32)]
@"odd name, (é)" = hidden global i32 11
@"1st" = protected global i32 12
@common = common global i32 0, align 4
@missing = extern_weak global i32
@never_used = external global i32
@shared = linkonce_odr global ptr @data, comdat
@member = linkonce_odr global i32 13, comdat($unnamed_group)
@first = global i32 14, section "listed"
@second = constant i32 15, section "listed"
@__start_listed = external global [2 x i32]
@local = thread_local global i32 16
@local_zero = internal thread_local global i32 0
@field = alias i32, getelementptr (i8, ptr @data, i64 4)
@field_again = weak alias i32, ptr @field
@chosen = ifunc i32 (), ptr @resolve
@targets = internal constant [2 x ptr] [ptr blockaddress(@dispatch, %a), ptr blockaddress(@dispatch, %b)]
@step = internal constant i32 trunc (i64 sub (i64 ptrtoint (ptr blockaddress(@dispatch, %b) to i64), i64 ptrtoint (ptr blockaddress(@dispatch, %a) to i64)) to i32)
@llvm.used = appending global [1 x ptr] [ptr @number], section "llvm.metadata"
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @late, ptr null },
  { i32, ptr, ptr } { i32 101, ptr @early, ptr null }]

declare void @exit(i32)

define internal void @early() {
  store i32 3, ptr @order
  ret void
}

define private void @late() {
  %old = load i32, ptr @order
  %new = mul i32 %old, 5
  store i32 %new, ptr @order
  ret void
}

define linkonce_odr i32 @seventeen() comdat($shared) {
  ret i32 17
}

define internal ptr @resolve() {
  ret ptr @seventeen
}

define internal i32 @dispatch(ptr %target) {
  indirectbr ptr %target, [label %a, label %b]
a:
  ret i32 18
b:
  ret i32 19
}

define internal void @expect(i32 %check, i32 %value, i32 %expected) {
  %same = icmp eq i32 %value, %expected
  br i1 %same, label %good, label %bad
good:
  ret void
bad:
  call void @exit(i32 %check)
  unreachable
}

define internal void @holds(i32 %check, ptr %address, i32 %expected) {
  %value = load i32, ptr %address
  call void @expect(i32 %check, i32 %value, i32 %expected)
  ret void
}

define i32 @main() {
  call void @holds(i32 1, ptr @order, i32 15)
  call void @holds(i32 2, ptr getelementptr (i64, ptr @zeros, i64 2999999), i32 0)
  %tail = load ptr, ptr getelementptr (i8, ptr @data, i64 8)
  call void @holds(i32 3, ptr %tail, i32 u0x00646362)
  call void @holds(i32 4, ptr @text, i32 u0x0a5c2261)
  %wide = load ptr, ptr @pointers
  call void @holds(i32 5, ptr %wide, i32 u0x00070100)
  call void @holds(i32 6, ptr @number, i32 77)
  %distance = load i32, ptr getelementptr (i32, ptr @distances, i64 1)
  %order = getelementptr i8, ptr @distances, i32 %distance
  call void @holds(i32 7, ptr %order, i32 15)
  call void @holds(i32 8, ptr @"odd name, (é)", i32 11)
  call void @holds(i32 9, ptr @"1st", i32 12)
  call void @holds(i32 10, ptr @common, i32 0)
  %missing = ptrtoint ptr @missing to i32
  call void @expect(i32 11, i32 %missing, i32 0)
  call void @holds(i32 12, ptr @member, i32 13)
  call void @holds(i32 13, ptr getelementptr (i32, ptr @__start_listed, i64 1), i32 15)
  call void @holds(i32 14, ptr @local, i32 16)
  call void @holds(i32 15, ptr @local_zero, i32 0)
  call void @holds(i32 16, ptr @field_again, i32 2)
  %chosen = call i32 @chosen()
  call void @expect(i32 17, i32 %chosen, i32 17)
  %a = load ptr, ptr @targets
  %from_a = call i32 @dispatch(ptr %a)
  call void @expect(i32 18, i32 %from_a, i32 18)
  %step = load i32, ptr @step
  %b = getelementptr i8, ptr %a, i32 %step
  %from_b = call i32 @dispatch(ptr %b)
  call void @expect(i32 19, i32 %from_b, i32 19)
  ret i32 0
}
