; A store of an immediate keeps its width when it is put under a predicate.
define internal ccc void @f0.0(ptr %p, ptr %q) {
b0:
  %local = alloca [512 x i8], align 16
  call void @llvm.memcpy.p0.p0.i32(ptr align 16 %local, ptr align 16 @memory, i32 512, i1 false)
  %v6.3 = load i32, ptr %p, align 16
  br label %b1
b1:
  %v2.b1 = phi i32 [31, %b0], [%v2.9, %b1]
  %v8.b1 = phi i32 [0, %b0], [%v8.13, %b1]
  %t1 = getelementptr inbounds [1 x i8], ptr %local, i32 208
  %t2 = getelementptr inbounds [4 x i8], ptr %t1, i32 %v8.b1
  %v13.5 = load i32, ptr %t2, align 4
  %v12.6 = icmp sge i32 %v13.5, 67108864
  %v11.7 = select i1 %v12.6, i32 %v2.b1, i32 0
  %v16.8 = shl i32 %v6.3, 30
  %t3 = add i32 %v16.8, 1
  %t4 = icmp ule i32 %t3, 1
  %t5 = select i1 %t4, i32 1, i32 %v16.8
  %v2.9 = udiv i32 %v11.7, %t5
  %v8.13 = add i32 %v8.b1, 1
  %v22.14 = icmp samesign ne i32 %v8.13, 4
  br i1 %v22.14, label %b1, label %b2
b2:
  br label %b3
b3:
  %t6 = getelementptr inbounds [1 x i8], ptr %q, i32 8
  store i32 0, ptr %t6, align 16
  br label %b4
b4:
  ret void 
}

@input0 = internal constant [512 x i8] c"\4A\E8\40\99\89\8A\36\5B\41\34\2C\8B\DB\BF\93\8A\1D\C9\93\EE\1C\16\B4\B8\94\AC\11\2E\BB\EF\08\3D\02\23\72\DE\53\7F\2C\77\D5\3C\EA\0F\2A\8B\62\5B\4A\A5\A2\C0\08\7E\94\FD\3C\5E\C7\DF\E8\1E\4E\2F\84\02\DD\B1\25\94\66\CD\21\FA\E0\59\EF\A7\44\1E\74\07\7E\BA\2D\93\C9\19\92\B2\DE\32\D7\58\20\1F\9A\9D\BF\E8\01\EA\DD\85\2E\D0\2C\D9\C7\94\28\71\06\6A\B9\18\58\23\B5\C4\18\D9\2D\94\D9\B8\6C\9E\7B\5A\28\3D\EC\75\E4\EF\E7\07\8B\6E\0C\17\D1\56\E9\B5\E2\49\4B\0F\BE\F9\7D\4C\3E\9C\B8\6A\3A\43\90\EF\AB\C1\62\29\D3\CC\D0\45\C3\36\10\56\67\49\98\4B\BD\85\AA\C6\97\ED\08\A6\A1\D2\50\07\0C\8E\59\E3\36\73\FE\42\1B\1A\93\AC\1F\E5\C7\EB\EE\90\4E\9A\A8\A5\4B\80\4D\63\D0\A3\DE\B4\D3\35\36\BC\66\13\86\D5\8B\F7\66\CC\E2\49\39\75\C4\D2\68\92\19\99\DD\E9\A8\60\84\09\D1\1A\CA\F3\B2\E5\AA\F7\39\79\22\A8\23\4C\EE\7C\3B\DA\16\A6\75\CA\F1\22\1F\EE\7E\E2\42\1B\48\28\0E\4E\DE\99\7E\1F\EA\CF\B6\FB\0A\6D\A7\6F\C9\AF\AE\E7\19\AD\EA\D6\12\BA\31\6F\03\A9\6A\A3\B9\AE\73\01\C8\64\59\B5\58\DB\13\C4\40\6C\0B\E3\6D\8B\91\90\4E\C1\3E\08\D3\51\EC\CE\EF\AD\D6\53\B1\53\84\EF\C6\50\63\7E\CB\2B\3A\0D\94\09\08\B4\70\85\D9\99\FD\BB\D6\AB\ED\81\51\A0\E9\54\DB\D6\D2\AE\EC\D0\FE\C1\26\8A\79\D9\52\F5\7C\36\69\5C\1B\C4\E9\39\43\FF\F7\F4\75\A0\3D\99\4A\AD\E9\98\F5\48\AE\2E\CA\6B\55\66\84\E9\8F\8C\36\5D\14\F1\B3\CF\9C\A9\6D\91\16\7C\C4\9D\AF\14\5B\C7\48\02\4B\24\A0\78\C0\F5\01\73\0A\C9\08\E4\D9\EC\F3\B5\B5\49\34\63\70\A2\3D\4B\4A\B9\AB\CF\08\45\00\EB\CE\08\CA\2B\86\70\EB\50\39\89\E2\1F\39\92\C9\83\5B\A5\DB\61\B4\03\99\A0\9F\80\4E\11\D9\EC\50\D8\03\6E\62\5B\D5\F8\70\07\C4\F8", align 16
@input1 = internal constant [512 x i8] c"\D6\B9\D5\E6\89\DD\6C\A1\E2\52\C6\75\CE\36\46\88\40\01\0F\04\FF\FF\FF\FF\69\15\78\76\80\80\80\80\80\80\16\0E\86\9A\EB\40\40\40\40\40\40\40\BD\FF\83\00\00\00\00\A9\D7\81\02\91\92\99\00\00\00\00\00\00\00\00\00\00\00\1A\00\00\00\AF\F8\1F\7D\8D\82\CB\82\89\2E\00\00\00\00\A4\E0\00\00\00\00\00\00\80\80\80\80\80\80\80\F5\81\D6\20\0C\13\02\0A\3E\6E\7F\7F\7F\7F\00\00\E5\80\80\40\40\40\40\E4\3D\CE\89\56\EC\C0\5F\24\27\D2\76\3E\91\A1\2E\40\40\00\00\00\00\00\00\00\01\01\01\01\01\88\25\3F\3D\80\80\80\7A\9D\B1\96\CB\71\01\01\01\01\01\01\1C\38\CF\59\20\B9\C9\FC\FF\36\5F\B2\00\00\00\00\00\00\73\53\6C\DE\97\52\9B\F6\35\16\00\00\98\B0\32\18\F3\53\56\08\B8\1C\E6\E5\01\A5\4B\97\33\56\01\01\01\01\01\87\17\2E\63\FF\FF\9C\DE\51\37\83\42\00\00\00\00\00\00\00\34\93\40\40\40\00\00\64\23\64\59\C4\02\88\0D\40\40\40\40\40\40\FF\FF\89\81\40\40\40\40\40\40\40\34\69\05\09\51\31\D1\87\40\F8\12\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\CB\16\2A\E3\80\80\80\7F\7F\7F\7F\7F\4E\82\B4\FE\D9\8F\02\FF\FF\FF\FF\FF\FF\FF\52\24\42\0E\EA\EC\22\6B\7F\7F\7F\7F\7F\E4\7F\7F\7F\7F\86\E7\13\BD\A8\03\79\71\FF\FF\FF\01\01\01\01\01\01\01\77\99\72\7F\FF\FF\FF\FF\FF\FF\FF\A6\5D\EB\FF\39\82\62\72\8B\A4\D4\04\F7\00\00\00\62\BE\A9\56\5B\D4\F9\56\B4\CC\69\8B\04\7B\48\F1\16\7D\40\40\40\40\E9\EC\9A\40\40\80\80\80\80\80\80\BE\8E\40\40\40\40\40\40\40\40\40\40\40\57\65\08\22\00\00\00\00\55\C6\2B\B7\29\FF\FF\FF\FF\FF\E0\84\00\00\7F\7F\7F\7F\7F\7F\8A\E2\6F\B4\7B\B2\7F\7F\7F\7F\7F\80\80\80\80\80\EE\C8\04\00\00\00\5B\00\00\00\00\57\86\14\6F\CF\3F\11\88\00\00\00", align 16
@input2 = internal constant [512 x i8] c"\80\64\BB\7F\7F\7F\7F\7F\7F\7F\00\00\00\01\01\40\40\40\40\FF\FF\FF\FF\FF\FF\FF\FF\FF\B9\FF\6D\01\EC\80\80\80\80\80\80\80\25\5D\00\00\00\00\6E\40\40\40\40\40\00\FF\FF\FF\FF\FF\FF\FF\89\00\EC\80\80\80\80\80\80\01\01\01\E5\40\40\40\40\80\40\40\40\40\40\40\40\80\80\80\80\80\87\40\40\40\40\40\40\80\80\80\80\80\80\40\40\40\40\40\40\00\00\00\00\77\39\E0\78\01\01\01\01\01\40\40\40\00\FE\00\00\01\01\00\00\66\00\00\00\00\00\00\F4\01\00\00\00\00\80\80\80\80\80\E7\83\40\40\40\40\40\40\40\01\01\01\01\01\01\01\00\00\00\00\00\00\FF\FF\00\00\00\00\00\7F\7F\7F\7F\7F\7F\7F\00\00\7F\7F\7F\7F\7F\84\00\00\00\00\7F\7F\7F\7F\00\00\00\00\A4\FF\FF\FF\FF\40\40\40\40\40\2C\00\00\00\00\80\80\58\01\01\01\01\01\00\00\00\00\30\9D\DA\16\FF\FF\FF\FF\FF\FF\FF\07\B3\00\00\00\A5\D5\40\40\40\40\A8\AC\01\01\01\01\40\69\00\CD\40\40\80\80\80\80\80\80\00\00\00\7F\7F\FF\FF\FF\FF\FF\80\FF\FF\FF\FF\FF\B5\7F\7F\7F\01\12\00\00\00\7F\7F\5B\00\00\00\00\FF\FF\86\00\00\00\00\00\00\7F\FF\FF\FF\FF\FF\FF\FF\2F\01\01\01\01\01\01\01\6E\7F\7F\7F\7F\7F\7F\5C\FF\FF\FF\FF\89\59\01\01\01\01\01\01\01\A0\01\01\01\9B\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\5E\62\DA\7F\FF\23\42\FF\FF\FF\FF\FF\FF\7F\7F\78\40\40\40\40\40\80\80\80\80\80\FF\FF\00\00\00\00\00\00\BE\84\48\E1\A1\FF\FF\FF\FF\FF\FF\FF\FF\FF\FF\A0\40\40\40\40\40\40\40\40\40\BF\EA\00\00\00\00\00\00\FF\FF\FF\FF\FF\F5\19\00\00\00\00\00\00\FF\FF\FF\01\01\01\01\01\01\01\01\01\01\FF\FF\FF\FF\FF\15\01\01\01\01\01\01\3E\5E\FF\FF\FF\FF\FF\FF\FF\80\80\80\80\80\80\80\B3\FF\FF\FF\FF\FF\FF\FF\FF\FF\83\7F\00\00\00\00\00\00\FF\80\80\80\80", align 16

; A function, the memory that it starts with, the distance between its pointers, and a hash of the memory that it leaves.
%Run = type { ptr, ptr, i32, i32 }

@memory = internal global [2048 x i8] zeroinitializer, align 16
@size = internal global i32 512

declare void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)
declare void @llvm.memmove.p0.p0.i32(ptr, ptr, i32, i1)
declare void @llvm.memset.p0.i32(ptr, i8, i32, i1)

define i32 @main() {
entry:
  br label %next
next:
  %number = phi i32 [ 0, %entry ], [ %following, %compare ]
  %is_done = icmp eq i32 %number, 3
  br i1 %is_done, label %exit, label %start
start:
  %address = getelementptr %Run, ptr @runs, i32 %number
  %run = load %Run, ptr %address
  %function = extractvalue %Run %run, 0
  %input = extractvalue %Run %run, 1
  %distance = extractvalue %Run %run, 2
  call void @llvm.memset.p0.i32(ptr @memory, i8 0, i32 2048, i1 false)
  call void @llvm.memcpy.p0.p0.i32(ptr @memory, ptr %input, i32 512, i1 false)
  %p = getelementptr i8, ptr @memory, i32 192
  %q = getelementptr i8, ptr %p, i32 %distance
  call void %function(ptr %p, ptr %q)
  br label %mix
mix:
  %offset = phi i32 [ 0, %start ], [ %further, %mix ]
  %hash = phi i32 [ 1, %start ], [ %mixed, %mix ]
  %place = getelementptr i8, ptr @memory, i32 %offset
  %word = load i32, ptr %place
  %high = lshr i32 %hash, 15
  %folded = xor i32 %hash, %high
  %joined = xor i32 %folded, %word
  %mixed = mul i32 %joined, 16777619
  %further = add i32 %offset, 4
  %is_mixed = icmp eq i32 %further, 2048
  br i1 %is_mixed, label %compare, label %mix
compare:
  %expected = extractvalue %Run %run, 3
  %following = add i32 %number, 1
  %is_right = icmp eq i32 %mixed, %expected
  br i1 %is_right, label %next, label %exit
exit:
  %status = phi i32 [ 0, %next ], [ 1, %compare ]
  ret i32 %status
}

@runs = internal constant [3 x %Run] [
  %Run {ptr @f0.0, ptr @input0, i32 8, i32 3889752703},
  %Run {ptr @f0.0, ptr @input1, i32 8, i32 430453993},
  %Run {ptr @f0.0, ptr @input2, i32 8, i32 1727508144}
]
