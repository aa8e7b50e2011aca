; Calls callee.ll with each kind of argument, through a pointer that differs between lanes, and keeps values across.
target triple = "amdgcn-amd-amdhsa"

declare { i64, <2 x i16> } @mix(i8 signext, <3 x i16>, ptr addrspace(5) byval([3 x i32]), <25 x i32>, <2 x double>, i1 zeroext)
declare i32 @place(i32)
declare i32 @twice(i32)
declare i32 @llvm.amdgcn.workitem.id.x()

define amdgpu_kernel void @run(i8 %byte, ptr addrspace(1) %out, double %real, ptr addrspace(3) %local) "amdgpu-flat-work-group-size"="1,64" {
  %record = alloca [3 x i32], addrspace(5)
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %index = call i32 @place(i32 0)
  %whole = insertvalue [3 x i32] [i32 5, i32 6, i32 7], i32 %index, 2
  store [3 x i32] %whole, ptr addrspace(5) %record
  %odd = trunc i32 %id to i1
  %half = trunc i32 %index to i16
  %halves = insertelement <3 x i16> <i16 -1, i16 0, i16 300>, i16 %half, i32 1
  %words = insertelement <25 x i32> splat (i32 3), i32 %id, i32 24
  %reals = insertelement <2 x double> <double 9.0, double 0.0>, double %real, i32 1
  %both = call { i64, <2 x i16> } @mix(i8 signext %byte, <3 x i16> %halves, ptr addrspace(5) byval([3 x i32]) %record, <25 x i32> %words, <2 x double> %reals, i1 zeroext %odd)
  %long = extractvalue { i64, <2 x i16> } %both, 0
  %pair = extractvalue { i64, <2 x i16> } %both, 1
  %shifted = lshr i64 %long, 12
  %low = trunc i64 %shifted to i32
  %packed = bitcast <2 x i16> %pair to i32
  %sum = add i32 %low, %packed
  %target = select i1 %odd, ptr @twice, ptr @place
  %last = call i32 %target(i32 %sum)
  store i32 77, ptr addrspace(3) %local
  %shared = load volatile i32, ptr addrspace(3) %local
  %result = xor i32 %last, %shared
  %to = getelementptr i32, ptr addrspace(1) %out, i32 %index
  store i32 %result, ptr addrspace(1) %to
  ret void
}

; llc gives a kernel only as many registers as some function of its own module takes.
define void @many_registers(ptr addrspace(1) %words) {
  %all = load volatile <160 x i32>, ptr addrspace(1) %words
  store volatile <160 x i32> %all, ptr addrspace(1) %words
  ret void
}
