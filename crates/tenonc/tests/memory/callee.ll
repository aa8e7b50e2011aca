target triple = "amdgcn-amd-amdhsa"

declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workitem.id.y()
declare i32 @llvm.amdgcn.workgroup.id.x()
declare ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
declare i32 @llvm.vector.reduce.add.v25i32(<25 x i32>)

; The item's position in the grid, plus %base.
define i32 @place(i32 %base) {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %implicit = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %size.at = getelementptr i8, ptr addrspace(4) %implicit, i64 12
  %size.half = load i16, ptr addrspace(4) %size.at
  %size = zext i16 %size.half to i32
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %width.at = getelementptr i8, ptr addrspace(4) %packet, i64 12
  %width = load i32, ptr addrspace(4) %width.at
  %start = mul i32 %group, %size
  %row = mul i32 %y, %width
  %column = add i32 %start, %x
  %index = add i32 %row, %column
  %result = add i32 %index, %base
  ret i32 %result
}

; Recurses as deep as the low bits of %x say.
define i32 @twice(i32 %x) {
  %depth = and i32 %x, 3
  %is.last = icmp eq i32 %depth, 0
  br i1 %is.last, label %last, label %deeper
deeper:
  %less = sub i32 %x, 1
  %inner = call i32 @twice(i32 %less)
  %mixed = mul i32 %inner, %x
  ret i32 %mixed
last:
  %once = call i32 @place(i32 %x)
  %result = add i32 %once, %x
  ret i32 %result
}

define { i64, <2 x i16> } @mix(i8 signext %byte, <3 x i16> %halves, ptr addrspace(5) byval([3 x i32]) %record, <25 x i32> %words, <2 x double> %reals, i1 zeroext %odd) {
  %at = getelementptr i32, ptr addrspace(5) %record, i32 2
  %field = load i32, ptr addrspace(5) %at
  %placed = call i32 @twice(i32 %field)
  %sum = call i32 @llvm.vector.reduce.add.v25i32(<25 x i32> %words)
  %wide = sext i8 %byte to i32
  %a = mul i32 %placed, %wide
  %b = add i32 %a, %sum
  %c = select i1 %odd, i32 %b, i32 %a
  %real = extractelement <2 x double> %reals, i1 %odd
  %factor = sitofp i32 %c to double
  %product = fmul double %factor, %real
  %long = fptosi double %product to i64
  %scaled = shl i64 %long, 20
  %pair = shufflevector <3 x i16> %halves, <3 x i16> poison, <2 x i32> <i32 2, i32 1>
  %first = insertvalue { i64, <2 x i16> } poison, i64 %scaled, 0
  %both = insertvalue { i64, <2 x i16> } %first, <2 x i16> %pair, 1
  ret { i64, <2 x i16> } %both
}
