; What vec4.c needs beside the two cases: calls that pass vectors, and more of the machine's operations.

declare float @mov1(float, float)
declare <2 x float> @mov2(<2 x float>, <2 x float>)
declare <3 x float> @mov3(<3 x float>, <3 x float>)
declare <4 x float> @mov4(<4 x float>, <4 x float>)

define void @clobber() {
  %all = alloca <128 x float>
  store volatile <128 x float> splat (float -1.0), ptr %all
  %held = load volatile <128 x float>, ptr %all
  store volatile <128 x float> %held, ptr %all
  ret void
}

define float @dot__three(<3 x float> %a, <3 x float> %b) {
  %p = fmul <3 x float> %a, %b
  %x = extractelement <3 x float> %p, i32 0
  %y = extractelement <3 x float> %p, i32 1
  %z = extractelement <3 x float> %p, i32 2
  %s = fadd float %y, %x
  %t = fadd float %s, %z
  ret float %t
}

define float @dot__reduced(<4 x float> %a, <4 x float> %b) {
  %p = fmul <4 x float> %a, %b
  %s = call float @llvm.vector.reduce.fadd.v4f32(float -0.0, <4 x float> %p)
  ret float %s
}

define <3 x float> @swizzle__three(<3 x float> %a) {
  %s = shufflevector <3 x float> %a, <3 x float> poison, <3 x i32> <i32 2, i32 0, i32 1>
  ret <3 x float> %s
}

define <2 x float> @merge__two(<2 x float> %a, <2 x float> %b) {
  %s = shufflevector <2 x float> %a, <2 x float> %b, <2 x i32> <i32 3, i32 0>
  ret <2 x float> %s
}

define <3 x i32> @sel__lesser(<3 x float> %a, <3 x float> %b, <3 x i32> %x) {
  %c = fcmp olt <3 x float> %a, %b
  %y = fptosi <3 x float> %b to <3 x i32>
  %s = select <3 x i1> %c, <3 x i32> %x, <3 x i32> %y
  ret <3 x i32> %s
}

define void @use_vectors(ptr %out, ptr %p, ptr %q) {
entry:
  %p2 = load <2 x float>, ptr %p, align 4
  %p3 = load <3 x float>, ptr %p, align 4
  %p4 = load <4 x float>, ptr %p, align 4
  %q2 = load <2 x float>, ptr %q, align 4
  %q3 = load <3 x float>, ptr %q, align 4
  %q4 = load <4 x float>, ptr %q, align 4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi <3 x float> [ %p3, %entry ], [ %more, %loop ]
  %m3 = call <3 x float> @mov3(<3 x float> %sum, <3 x float> %q3)
  %more = fadd <3 x float> %sum, %m3
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, 3
  br i1 %again, label %loop, label %done
done:
  %m2 = call <2 x float> @mov2(<2 x float> %p2, <2 x float> %q2)
  %m4 = call <4 x float> @mov4(<4 x float> %p4, <4 x float> %q4)
  %d3 = call float @dot__three(<3 x float> %more, <3 x float> %q3)
  %d4 = call float @dot__reduced(<4 x float> %p4, <4 x float> %m4)
  %m1 = call float @mov1(float %d3, float %d4)
  %s2 = call <2 x float> @merge__two(<2 x float> %p2, <2 x float> %m2)
  %s3 = call <3 x i32> @sel__lesser(<3 x float> %p3, <3 x float> %q3, <3 x i32> <i32 1, i32 2, i32 3>)
  %turned = call <3 x float> @swizzle__three(<3 x float> %more)
  store <3 x float> %turned, ptr %out, align 4
  %o1 = getelementptr float, ptr %out, i32 4
  store float %d3, ptr %o1
  %o2 = getelementptr float, ptr %out, i32 6
  store float %m1, ptr %o2
  %o3 = getelementptr float, ptr %out, i32 8
  store <2 x float> %s2, ptr %o3, align 4
  %o4 = getelementptr float, ptr %out, i32 12
  store <3 x i32> %s3, ptr %o4, align 4
  ret void
}
