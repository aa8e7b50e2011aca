; A function that keeps a whole vector across a call must still save d8 to d15 for a callee that preserves nothing.

@vector = global <4 x i32> <i32 1, i32 2, i32 3, i32 4>
@number = global double 1.5

define preserve_nonecc void @spoil() noinline {
  call void asm sideeffect "movi d8, #0", "~{d8}"()
  ret void
}

define void @middle() noinline {
  %kept = load volatile <4 x i32>, ptr @vector
  call preserve_nonecc void @spoil()
  store volatile <4 x i32> %kept, ptr @vector
  ret void
}

define i32 @main() {
  %kept = load volatile double, ptr @number
  call void @middle()
  %is_spoiled = fcmp une double %kept, 1.5
  %status = zext i1 %is_spoiled to i32
  ret i32 %status
}
