; A mask that is passed on the stack keeps all of its lanes.

define i32 @last(<4 x i1> %a, <4 x i1> %b, <4 x i1> %c, <4 x i1> %d, <4 x i1> %e, <4 x i1> %f, <4 x i1> %g,
                 <4 x i1> %h, <4 x i1> %ninth, <4 x i1> %tenth) noinline {
  %low = select <4 x i1> %ninth, <4 x i32> <i32 1, i32 2, i32 4, i32 8>, <4 x i32> zeroinitializer
  %high = select <4 x i1> %tenth, <4 x i32> <i32 16, i32 32, i32 64, i32 128>, <4 x i32> zeroinitializer
  %both = or <4 x i32> %low, %high
  %bits = call i32 @llvm.vector.reduce.or.v4i32(<4 x i32> %both)
  ret i32 %bits
}

define i32 @main() {
  %bits = call i32 @last(<4 x i1> zeroinitializer, <4 x i1> zeroinitializer, <4 x i1> zeroinitializer,
                         <4 x i1> zeroinitializer, <4 x i1> zeroinitializer, <4 x i1> zeroinitializer,
                         <4 x i1> zeroinitializer, <4 x i1> zeroinitializer, <4 x i1> <i1 1, i1 0, i1 1, i1 1>,
                         <4 x i1> <i1 0, i1 1, i1 0, i1 1>)
  %is_wrong = icmp ne i32 %bits, 173
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}

declare i32 @llvm.vector.reduce.or.v4i32(<4 x i32>)
