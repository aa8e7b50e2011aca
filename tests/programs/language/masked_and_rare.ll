; Masked accesses touch only the lanes that the mask names, and the rarer intrinsics compute what they should.

@numbers = global [4 x i32] [i32 10, i32 20, i32 30, i32 40]
@buffer = global [4 x i32] zeroinitializer
@zero = global i32 0

declare void @exit(i32)

define void @check(<4 x i32> %got, <4 x i32> %wanted, i32 %number) noinline {
  %a = bitcast <4 x i32> %got to i128
  %b = bitcast <4 x i32> %wanted to i128
  %same = icmp eq i128 %a, %b
  br i1 %same, label %done, label %fail
fail:
  call void @exit(i32 %number)
  unreachable
done:
  ret void
}

define i32 @main() {
  %zero = load volatile i32, ptr @zero
  %first = insertelement <4 x i32> <i32 0, i32 1, i32 0, i32 1>, i32 %zero, i32 0
  %mask = trunc <4 x i32> %first to <4 x i1>
  %lanes = add <4 x i32> %first, <i32 1, i32 1, i32 3, i32 3>
  %pointers = select <4 x i1> %mask, <4 x ptr> <ptr null, ptr @buffer, ptr null, ptr @buffer>, <4 x ptr> zeroinitializer

  %got1 = call <4 x i32> @llvm.masked.load.v4i32.p0(ptr align 4 @numbers, <4 x i1> %mask, <4 x i32> %lanes)
  call void @check(<4 x i32> %got1, <4 x i32> <i32 1, i32 20, i32 3, i32 40>, i32 1)

  %got2 = call <4 x i32> @llvm.masked.expandload.v4i32(ptr @numbers, <4 x i1> %mask, <4 x i32> %lanes)
  call void @check(<4 x i32> %got2, <4 x i32> <i32 1, i32 10, i32 3, i32 20>, i32 2)

  call void @llvm.masked.store.v4i32.p0(<4 x i32> %lanes, ptr @buffer, i32 4, <4 x i1> %mask)
  %got3 = load <4 x i32>, ptr @buffer, align 4
  call void @check(<4 x i32> %got3, <4 x i32> <i32 0, i32 2, i32 0, i32 4>, i32 3)

  call void @llvm.masked.compressstore.v4i32(<4 x i32> %lanes, ptr @buffer, <4 x i1> %mask)
  %got4 = load <4 x i32>, ptr @buffer, align 4
  call void @check(<4 x i32> %got4, <4 x i32> <i32 2, i32 4, i32 0, i32 4>, i32 4)

  %got5 = call <4 x i32> @llvm.masked.gather.v4i32.v4p0(<4 x ptr> align 4 %pointers, <4 x i1> %mask, <4 x i32> %lanes)
  call void @check(<4 x i32> %got5, <4 x i32> <i32 1, i32 2, i32 3, i32 2>, i32 5)

  call void @llvm.masked.scatter.v4i32.v4p0(<4 x i32> %lanes, <4 x ptr> align 4 %pointers, <4 x i1> %mask)
  %got6 = load <4 x i32>, ptr @buffer, align 4
  call void @check(<4 x i32> %got6, <4 x i32> <i32 4, i32 4, i32 0, i32 4>, i32 6)

  call void @llvm.experimental.vector.histogram.add.v4p0.i32(<4 x ptr> %pointers, i32 5, <4 x i1> %mask)
  %got7 = load <4 x i32>, ptr @buffer, align 4
  call void @check(<4 x i32> %got7, <4 x i32> <i32 14, i32 4, i32 0, i32 4>, i32 7)

  %got8 = call <4 x i32> @llvm.experimental.vector.compress.v4i32(<4 x i32> %lanes, <4 x i1> %mask, <4 x i32> <i32 5, i32 6, i32 7, i32 8>)
  call void @check(<4 x i32> %got8, <4 x i32> <i32 2, i32 4, i32 7, i32 8>, i32 8)

  %last = call i32 @llvm.experimental.vector.extract.last.active.v4i32(<4 x i32> %lanes, <4 x i1> %mask, i32 9)
  %got9 = insertelement <4 x i32> zeroinitializer, i32 %last, i32 0
  call void @check(<4 x i32> %got9, <4 x i32> <i32 4, i32 0, i32 0, i32 0>, i32 9)

  %start = sub i32 %zero, 3
  %active = call <4 x i1> @llvm.get.active.lane.mask.v4i1.i32(i32 %start, i32 -1)
  %got10 = zext <4 x i1> %active to <4 x i32>
  call void @check(<4 x i32> %got10, <4 x i32> <i32 1, i32 1, i32 0, i32 0>, i32 10)

  %got11 = call <4 x i32> @llvm.vector.splice.right.v4i32(<4 x i32> %lanes, <4 x i32> <i32 5, i32 6, i32 7, i32 8>, i32 1)
  call void @check(<4 x i32> %got11, <4 x i32> <i32 4, i32 5, i32 6, i32 7>, i32 11)

  %got12 = call <4 x i32> @llvm.vector.partial.reduce.add.v4i32.v8i32(<4 x i32> %lanes, <8 x i32> <i32 1, i32 2, i32 3, i32 4, i32 10, i32 20, i32 30, i32 40>)
  call void @check(<4 x i32> %got12, <4 x i32> <i32 12, i32 24, i32 36, i32 48>, i32 12)

  %got13 = call <4 x i32> @llvm.smul.fix.v4i32(<4 x i32> %lanes, <4 x i32> <i32 3, i32 -3, i32 -3, i32 2147483647>, i32 1)
  call void @check(<4 x i32> %got13, <4 x i32> <i32 1, i32 -3, i32 -5, i32 -2>, i32 13)

  %got14 = call <4 x i32> @llvm.smul.fix.sat.v4i32(<4 x i32> %lanes, <4 x i32> <i32 3, i32 -3, i32 -2147483648, i32 2147483647>, i32 1)
  call void @check(<4 x i32> %got14, <4 x i32> <i32 1, i32 -3, i32 -2147483648, i32 2147483647>, i32 14)

  %got15 = call <4 x i32> @llvm.sdiv.fix.v4i32(<4 x i32> %lanes, <4 x i32> <i32 3, i32 -3, i32 -3, i32 1>, i32 4)
  call void @check(<4 x i32> %got15, <4 x i32> <i32 5, i32 -11, i32 -16, i32 64>, i32 15)

  %got16 = call <4 x i32> @llvm.udiv.fix.sat.v4i32(<4 x i32> %lanes, <4 x i32> <i32 2, i32 1, i32 7, i32 16>, i32 31)
  call void @check(<4 x i32> %got16, <4 x i32> <i32 1073741824, i32 -1, i32 920350134, i32 536870912>, i32 16)

  %got17 = call <4 x i32> @llvm.clmul.v4i32(<4 x i32> %lanes, <4 x i32> <i32 7, i32 7, i32 7, i32 -1>)
  call void @check(<4 x i32> %got17, <4 x i32> <i32 7, i32 14, i32 9, i32 -4>, i32 17)

  %floats = sitofp <4 x i32> %lanes to <4 x float>
  %canonical = call <4 x float> @llvm.canonicalize.v4f32(<4 x float> %floats)
  %got18 = fptosi <4 x float> %canonical to <4 x i32>
  call void @check(<4 x i32> %got18, <4 x i32> <i32 1, i32 2, i32 3, i32 4>, i32 18)
  ret i32 0
}
