target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @run(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i64, ptr addrspace(1) %in, i32 %id
  %long = load i64, ptr addrspace(1) %from
  %word = trunc i64 %long to i32
  %single = bitcast i32 %word to float
  %double = sitofp i64 %long to double
  %first = fptrunc float %single to bfloat
  %second = fptrunc double %double to bfloat
  %square = fmul bfloat %second, %second
  %unsigned = call i32 @llvm.amdgcn.udot4(i32 %word, i32 -77, i32 %word, i1 false)
  %mixed = call i32 @llvm.amdgcn.sudot4(i1 true, i32 %word, i1 false, i32 -77, i32 %id, i1 false)
  %is_chosen = call i1 @llvm.amdgcn.inverse.ballot.i32(i32 1234567)
  %chosen = select i1 %is_chosen, i32 %word, i32 9
  %product = call float @llvm.amdgcn.fmul.legacy(float %single, float 3.0)
  %halves = bitcast i32 %word to <2 x i16>
  %sums = call <2 x i16> @llvm.sadd.sat.v2i16(<2 x i16> %halves, <2 x i16> %halves)
  call void @llvm.amdgcn.s.waitcnt(i32 0)
  %to = getelementptr [8 x i32], ptr addrspace(1) %out, i32 %id
  %to0 = getelementptr i32, ptr addrspace(1) %to, i32 0
  store bfloat %first, ptr addrspace(1) %to0
  %to1 = getelementptr i32, ptr addrspace(1) %to, i32 1
  store bfloat %second, ptr addrspace(1) %to1
  %to2 = getelementptr i32, ptr addrspace(1) %to, i32 2
  store bfloat %square, ptr addrspace(1) %to2
  %to3 = getelementptr i32, ptr addrspace(1) %to, i32 3
  store i32 %unsigned, ptr addrspace(1) %to3
  %to4 = getelementptr i32, ptr addrspace(1) %to, i32 4
  store i32 %mixed, ptr addrspace(1) %to4
  %to5 = getelementptr i32, ptr addrspace(1) %to, i32 5
  store i32 %chosen, ptr addrspace(1) %to5
  %to6 = getelementptr i32, ptr addrspace(1) %to, i32 6
  store float %product, ptr addrspace(1) %to6
  %to7 = getelementptr i32, ptr addrspace(1) %to, i32 7
  store <2 x i16> %sums, ptr addrspace(1) %to7
  ret void
}
