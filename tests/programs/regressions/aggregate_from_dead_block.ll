; rustc leaves blocks that nothing reaches, and they may pass a struct to one that is live.
define i32 @main() {
entry:
  br label %join
dead:
  br label %join
join:
  %pair = phi { i32, i32 } [ { i32 1, i32 0 }, %entry ], [ { i32 2, i32 3 }, %dead ]
  %status = extractvalue { i32, i32 } %pair, 1
  ret i32 %status
}
