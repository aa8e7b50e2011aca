; Vectors that end inside a word. Each is copied, and the bytes beyond it must stay as they were.

@source = global [32 x i8] c"abcdefghijklmnopqrstuvwxyzABCDEF", align 32
@copies = global [128 x i8] zeroinitializer, align 32
@expected = constant [64 x i8] c"bcdef\00\00\00bcdefgh\00bcdefghijklmno\00\00bcdefghijklmnopqrstuvwxyzABC\00\00\00\00"

define void @copy(ptr %from, ptr %to) noinline {
  %five = load <5 x i8>, ptr %from, align 1
  store <5 x i8> %five, ptr %to, align 1
  %seven = load <7 x i8>, ptr %from, align 1
  %second = getelementptr i8, ptr %to, i32 8
  store <7 x i8> %seven, ptr %second, align 1
  %halves = load <7 x i16>, ptr %from, align 1
  %third = getelementptr i8, ptr %to, i32 16
  store <7 x i16> %halves, ptr %third, align 1
  %words = load <7 x i32>, ptr %from, align 1
  %fourth = getelementptr i8, ptr %to, i32 32
  store <7 x i32> %words, ptr %fourth, align 1
  ret void
}

define i32 @main() {
  call void @copy(ptr getelementptr (i8, ptr @source, i32 1), ptr @copies)
  %found = load volatile i512, ptr @copies, align 1
  %wanted = load i512, ptr @expected, align 1
  %differs = icmp ne i512 %found, %wanted
  %status = zext i1 %differs to i32
  ret i32 %status
}
