; Each select_* ends up without a branch, and each branch_* with one. `main` checks both ways through them.

define i32 @select_short_arms(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  br i1 %c, label %less, label %other
less:
  %x = add i32 %a, 7
  br label %join
other:
  %y = xor i32 %b, 1
  br label %join
join:
  %r = phi i32 [ %x, %less ], [ %y, %other ]
  ret i32 %r
}

define i32 @branch_lopsided_arms(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  br i1 %c, label %less, label %other, !prof !0
less:
  %x = add i32 %a, 7
  br label %join
other:
  %y = xor i32 %b, 1
  br label %join
join:
  %r = phi i32 [ %x, %less ], [ %y, %other ]
  ret i32 %r
}

define i32 @branch_slow_arm(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  br i1 %c, label %less, label %join
less:
  %x = mul i32 %a, %b
  %y = mul i32 %x, %b
  br label %join
join:
  %r = phi i32 [ %y, %less ], [ %b, %0 ]
  ret i32 %r
}

define i32 @select_unpredictable_slow_arm(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  br i1 %c, label %less, label %join, !unpredictable !1
less:
  %x = mul i32 %a, %b
  %y = mul i32 %x, %b
  br label %join
join:
  %r = phi i32 [ %y, %less ], [ %b, %0 ]
  ret i32 %r
}

; The division would trap.
define i32 @branch_guarded_division(i32 %a, i32 %b) {
  %c = icmp ne i32 %b, 0
  br i1 %c, label %divide, label %join, !unpredictable !1
divide:
  %x = udiv i32 %a, %b
  br label %join
join:
  %r = phi i32 [ %x, %divide ], [ %a, %0 ]
  ret i32 %r
}

; The second select takes the first as an arm.
define i32 @branch_lopsided_selects(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  %x = mul i32 %a, %b
  %s = select i1 %c, i32 %a, i32 %x, !prof !0
  %t = select i1 %c, i32 %b, i32 %s, !prof !0
  %r = add i32 %s, %t
  ret i32 %r
}

define i32 @select_plain(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  %x = add i32 %a, 7
  %r = select i1 %c, i32 %x, i32 %b
  ret i32 %r
}

define i32 @branch_around_division(i32 %a, i32 %b) {
  %c = icmp slt i32 %a, %b
  %p = sitofp i32 %a to double
  %q = sitofp i32 %b to double
  %x = fdiv double %q, %p
  %s = select i1 %c, double %x, double %p
  %r = fptosi double %s to i32
  ret i32 %r
}

define internal i32 @differs(ptr %f, i32 %if_less, i32 %otherwise) {
  %x = call i32 %f(i32 2, i32 6)
  %y = call i32 %f(i32 5, i32 0)
  %p = xor i32 %x, %if_less
  %q = xor i32 %y, %otherwise
  %both = or i32 %p, %q
  %wrong = icmp ne i32 %both, 0
  %r = zext i1 %wrong to i32
  ret i32 %r
}

define i32 @main() {
  %a = call i32 @differs(ptr @select_short_arms, i32 9, i32 1)
  %b = call i32 @differs(ptr @branch_lopsided_arms, i32 9, i32 1)
  %c = call i32 @differs(ptr @branch_slow_arm, i32 72, i32 0)
  %d = call i32 @differs(ptr @select_unpredictable_slow_arm, i32 72, i32 0)
  %e = call i32 @differs(ptr @branch_guarded_division, i32 0, i32 5)
  %f = call i32 @differs(ptr @branch_lopsided_selects, i32 8, i32 0)
  %g = call i32 @differs(ptr @select_plain, i32 9, i32 0)
  %h = call i32 @differs(ptr @branch_around_division, i32 3, i32 5)
  %ab = add i32 %a, %b
  %cd = add i32 %c, %d
  %ef = add i32 %e, %f
  %gh = add i32 %g, %h
  %abcd = add i32 %ab, %cd
  %efgh = add i32 %ef, %gh
  %all = add i32 %abcd, %efgh
  ret i32 %all
}

!0 = !{!"branch_weights", i32 2000, i32 1}
!1 = !{}
