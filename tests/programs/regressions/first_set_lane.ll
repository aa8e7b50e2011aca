; The vectorizer counts lanes to leave a search loop early.

@bytes = global <8 x i8> <i8 3, i8 1, i8 4, i8 1, i8 5, i8 9, i8 2, i8 6>

declare i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1>, i1)

define i32 @main() {
  %bytes = load volatile <8 x i8>, ptr @bytes
  %large = icmp ugt <8 x i8> %bytes, splat (i8 4)
  %zero = icmp eq <8 x i8> %bytes, zeroinitializer
  %four = call i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1> %large, i1 true)
  %eight = call i64 @llvm.experimental.cttz.elts.i64.v8i1(<8 x i1> %zero, i1 false)
  %tens = mul i64 %four, 10
  %both = add i64 %tens, %eight
  %is_wrong = icmp ne i64 %both, 48
  %status = zext i1 %is_wrong to i32
  ret i32 %status
}
