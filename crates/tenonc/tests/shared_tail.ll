; Both arms end in the same instructions, the first of which reads the flags of a comparison that differs.
define void @f(i32 %which, i32 %x, i32 %y, ptr %p, ptr %q) {
  %is_first = icmp eq i32 %which, 0
  br i1 %is_first, label %first, label %other
other:
  %is_second = icmp eq i32 %which, 1
  br i1 %is_second, label %second, label %done
first:
  %a = icmp sgt i32 %x, 399
  store volatile i1 %a, ptr %p
  store volatile i32 1, ptr %q
  store volatile i32 2, ptr %q
  br label %done
second:
  %b = icmp sgt i32 %y, 7
  store volatile i1 %b, ptr %p
  store volatile i32 1, ptr %q
  store volatile i32 2, ptr %q
  br label %done
done:
  store volatile i32 3, ptr %q
  ret void
}
