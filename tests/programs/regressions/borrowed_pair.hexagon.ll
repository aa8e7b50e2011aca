; A move between slots borrows a pair of registers, whose halves are saved and restored one by one.
define internal ccc void @f0.2(ptr %p, ptr %q) {
b0:
  %local = alloca [512 x i8], align 16
  call void @llvm.memcpy.p0.p0.i32(ptr align 16 %local, ptr align 16 @memory, i32 512, i1 false)
  %v2.168 = load <2 x double>, ptr %q, align 4
  %t1 = getelementptr inbounds [1 x i8], ptr %local, i32 194
  %v4.169 = load <2 x double>, ptr %t1, align 1
  %t2 = getelementptr inbounds [1 x i8], ptr %p, i32 1
  %v6.170 = load <4 x double>, ptr %t2, align 1
  %v12.173 = load <4 x double>, ptr %p, align 16
  br i1 0, label %b1, label %b3
b1:
  %v0.203 = fadd <4 x double> <double 0x43D14B5171C67E13, double 0xC330000000000000, double 0x43DFFFFFFFFFFFFF, double 0x3FFA540B2CAA0AA6>, <double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000>
  br label %b2
b2:
  br label %b4
b3:
  br label %b5
b4:
  br label %b7
b5:
  br label %b6
b6:
  %v30.261 = fadd <4 x double> <double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000>, <double 0x3FF8000000000000, double 0xC01FFFFFFFFFFFFF, double 0x8004000000000000, double 0x41E0000000000000>
  %t3 = fcmp uno <4 x double> %v12.173, %v12.173
  %t4 = select <4 x i1> %t3, <4 x double> <double 0x7FF8000000000000, double 0x7FF8000000000000, double 0x7FF8000000000000, double 0x7FF8000000000000>, <4 x double> %v12.173
  %t5 = getelementptr inbounds [1 x i8], ptr %p, i32 12
  store <4 x double> %t4, ptr %t5, align 1
  %v127.265 = fdiv <4 x double> <double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000>, <double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000, double 0x0000000000000000>
  %v8.266 = call <4 x double> @llvm.fabs.v4f64(<4 x double> %v127.265)
  %t6 = getelementptr inbounds [1 x i8], ptr %q, i32 12
  store <2 x double> %v4.169, ptr %t6, align 16
  br label %b9
b7:
  br label %b9
b9:
  %v0.b9 = phi <4 x double> [<double 0x43D14B5171C67E13, double 0xC330000000000000, double 0x43DFFFFFFFFFFFFF, double 0x3FFA540B2CAA0AA6>, %b6], [%v0.203, %b7]
  %v8.b9 = phi <4 x double> [%v8.266, %b6], [<double 0x41DFFFFFFFFFFFFF, double 0x41DFFFFFFFFFFFFF, double 0x41DFFFFFFFFFFFFF, double 0x41DFFFFFFFFFFFFF>, %b7]
  %v30.b9 = phi <4 x double> [%v30.261, %b6], [<double 0x43E8000000000000, double 0x43E8000000000000, double 0x43E8000000000000, double 0x43E8000000000000>, %b7]
  br label %b11
b11:
  br label %b12
b12:
  br label %b13
b13:
  br label %b14
b14:
  %t7 = getelementptr inbounds [1 x i8], ptr @memory, i32 512
  store <4 x double> %v0.b9, ptr %t7, align 16
  %t8 = fcmp uno <2 x double> %v2.168, %v2.168
  %t9 = select <2 x i1> %t8, <2 x double> <double 0x7FF8000000000000, double 0x7FF8000000000000>, <2 x double> %v2.168
  %t10 = getelementptr inbounds [1 x i8], ptr @memory, i32 544
  store <2 x double> %t9, ptr %t10, align 1
  %t11 = getelementptr inbounds [1 x i8], ptr @memory, i32 560
  store <2 x double> %v4.169, ptr %t11, align 16
  %t12 = getelementptr inbounds [1 x i8], ptr @memory, i32 576
  store <4 x double> %v6.170, ptr %t12, align 16
  %t13 = fcmp uno <4 x double> %v8.b9, %v8.b9
  %t14 = select <4 x i1> %t13, <4 x double> <double 0x7FF8000000000000, double 0x7FF8000000000000, double 0x7FF8000000000000, double 0x7FF8000000000000>, <4 x double> %v8.b9
  %t15 = getelementptr inbounds [1 x i8], ptr @memory, i32 608
  store <4 x double> %t14, ptr %t15, align 1
  %t16 = getelementptr inbounds [1 x i8], ptr @memory, i32 864
  store <4 x double> %v30.b9, ptr %t16, align 16
  ret void 
}

@input0 = internal constant [512 x i8] c"\ED\4C\AA\E4\CA\F5\C1\27\32\C3\FC\44\C2\07\FE\20\8E\66\6B\30\13\C7\D1\D6\76\C1\3E\70\8C\50\7E\07\EB\A8\37\F6\7F\25\89\84\4D\38\DA\D3\9D\D3\E4\B1\02\1D\CB\A0\76\86\DA\04\AB\8B\B6\36\3F\41\AC\83\12\C6\5D\AF\59\FF\EC\4E\6A\46\37\DF\69\04\97\EF\50\80\38\E2\FA\D5\6D\C1\86\C9\10\AF\EB\F3\B2\A2\AD\BB\5E\D1\9A\91\A4\3A\82\E1\50\B1\C6\B4\73\79\8F\67\60\17\2C\DD\15\54\EA\33\12\31\76\03\F9\92\08\F5\90\CC\3A\D2\40\0F\6B\28\78\C2\B1\B6\EE\23\99\AC\9A\22\FC\F3\BE\37\60\38\E2\F5\5F\51\C1\7A\75\09\ED\E0\9E\B2\43\48\8A\D6\FB\0E\37\D1\F3\A6\41\F2\E9\C3\6C\2E\37\87\3F\C1\F6\4A\60\CC\C8\51\FF\F8\D4\B1\07\27\E6\A0\3C\EE\1F\A6\B6\E3\B9\54\4C\7A\9C\A2\01\79\76\AA\06\3C\0E\AF\68\76\1F\C1\DC\B6\3D\F9\B2\F6\C6\2C\76\50\BD\97\F6\69\68\83\3C\8F\9F\D3\63\8A\F6\B1\C7\9E\CE\49\40\D4\67\FB\94\1B\34\B5\57\02\2E\10\9C\47\C7\53\DB\77\A6\A8\18\63\27\20\77\BE\CC\C5\01\55\CD\03\53\C1\F5\8C\71\FC\C1\40\89\12\99\2F\5D\42\03\6B\80\D5\64\34\9B\B1\20\B3\FE\2D\4A\EA\B5\B9\0F\DB\F2\F0\F2\A0\C8\43\69\2D\3D\F1\29\E8\29\A9\50\19\A3\4D\FE\98\BA\7D\68\89\B9\CA\DA\22\36\28\95\BE\86\EE\4D\B1\00\55\A9\63\AC\C9\6B\09\8E\FB\FA\8D\02\10\56\3B\58\3D\CF\66\EC\94\4B\4C\8A\DC\AF\98\A0\46\5E\73\93\92\CC\7D\BB\20\82\38\1E\B3\93\4F\72\4A\33\31\F1\A4\1F\7F\74\69\5C\CA\75\23\1D\80\19\CF\72\C2\26\33\88\75\82\25\69\A2\4F\4A\58\CC\C4\EE\C0\F8\4C\87\ED\1D\70\E6\E9\DB\D2\46\9A\55\16\B8\3D\11\5D\33\20\3E\66\DB\65\31\3D\79\74\17\BC\EE\36\01\67\7C\A2\88\95\71\3B\54\F6\44\C3\56\82\F1\92\A6\94\B1\0F\60\B2\9B\88\E4\0D\6F\CC\CC\9D\14\89\D2\AA\98\AB\AE\07\04\44\BF\DA\4D\21\72\61\B6\16\C3", align 16
@input1 = internal constant [512 x i8] c"\B2\FF\FF\FF\FF\70\52\73\8E\FF\FF\FF\FF\28\B9\92\8B\7F\7F\7F\7F\7F\7F\7F\92\EF\00\00\00\00\7E\68\77\8C\E7\93\80\80\80\80\80\CF\97\EA\9B\85\79\F8\9A\00\00\DF\06\46\08\01\9F\93\2D\AA\18\B8\E9\DA\FF\FF\FF\FF\1B\86\7F\7F\7F\7F\7F\7F\B2\B4\7F\00\00\00\00\00\A3\41\24\B0\3D\17\80\80\80\80\80\80\80\FF\FF\FF\52\4B\D8\E3\96\FF\FF\FF\FF\B3\7F\7F\7F\FF\FF\FF\FF\FF\FF\FF\B1\0C\40\40\40\40\40\DA\62\F7\64\FD\00\00\00\00\00\B9\B2\0A\BA\7A\AA\9F\59\0C\C8\3E\A8\FC\BE\80\80\80\80\29\54\AC\00\00\00\00\00\00\8C\D4\E3\8F\51\1A\BA\43\01\2B\32\01\01\01\40\40\40\40\40\40\FF\FF\FF\FF\FF\FF\7F\7F\7F\40\40\40\40\40\40\49\85\7A\55\D5\40\40\40\40\40\40\01\01\01\01\01\5E\84\68\EE\55\79\4E\AB\CF\14\FE\C2\03\68\DC\80\80\80\00\26\18\95\BF\A0\00\00\00\00\00\00\00\D2\7B\24\39\FB\B6\FE\01\01\01\01\01\01\EE\83\B8\02\D3\40\6C\40\40\E5\12\54\A9\60\C6\01\01\01\91\F0\2D\12\B3\66\65\DD\35\53\C8\C2\ED\33\21\D3\9C\30\FF\FF\FF\FF\FF\FF\FF\45\9A\42\FB\37\8E\8F\93\AD\01\01\01\01\01\01\DB\FF\01\01\01\01\01\01\FF\D2\4C\2B\2C\00\00\00\00\00\D5\2F\C8\2F\FF\FF\00\00\00\69\FF\FF\FF\FF\FF\FF\7F\7F\7F\7F\54\01\01\01\01\01\FF\FF\66\98\00\00\00\00\00\00\00\60\B6\F4\BB\02\FF\FF\FF\FF\FF\FF\4B\F1\3D\01\01\01\83\9F\31\0B\E2\A0\7F\7F\7F\7F\00\00\00\00\00\00\00\01\01\01\01\01\01\01\01\01\01\01\00\00\00\00\00\00\00\B1\7D\FF\FF\FF\0B\A9\FF\FF\FF\FF\FF\FF\FF\80\2D\89\E3\40\40\40\40\40\03\FF\FF\58\4F\DD\01\01\01\01\01\75\1D\7E\40\40\40\40\40\40\40\00\01\01\01\01\01\01\B9\79\7F\46\FF\FF\B2\C7\7F\7E\D6\0E\12\ED\D1\FF\FF\FF\6B\FC\40\4C\AF\2D\A0\63\63\A4\5C\00\00\00\FF\3E\CA\54\E6", align 16
@input2 = internal constant [512 x i8] c"\80\80\80\80\80\F1\9C\7F\7F\7F\7F\7F\7F\7F\40\40\40\40\C3\01\01\01\01\01\01\FF\FF\FF\FF\FF\FF\7F\7F\7F\7F\7F\7F\A6\AB\71\7F\7F\7F\7F\7F\E5\DD\40\40\40\40\B3\FF\FF\FF\FF\80\80\80\80\80\80\80\00\00\F8\80\7F\7F\7F\7F\7F\16\80\80\80\80\80\43\7F\7F\7F\7F\7F\7F\7F\FF\4C\80\80\80\80\80\80\FF\FF\FF\FF\FB\7F\7F\7F\07\7F\7F\7F\BF\40\40\40\40\40\40\F9\80\80\F5\01\01\73\3D\00\00\00\00\00\00\00\18\FF\FF\FF\FF\FF\FF\DA\00\00\00\00\00\00\56\FB\01\01\01\01\01\16\40\40\40\42\7F\7F\7F\7F\7F\01\01\01\01\72\80\00\00\00\00\00\00\00\01\01\01\A5\00\00\00\00\00\5C\00\00\00\00\00\FF\FF\FF\FF\FF\FF\FF\01\01\01\01\01\01\01\FF\40\40\40\40\5F\7F\98\FF\FF\FF\FF\FF\FF\FF\01\01\01\01\01\01\01\40\00\89\58\40\40\40\40\40\01\01\01\01\A7\53\80\80\80\80\CD\5C\2C\01\01\00\00\00\00\00\00\80\80\80\80\80\80\80\80\80\80\80\80\00\B0\7D\FF\FF\7F\7F\7F\7F\7F\7F\87\01\01\01\01\01\01\01\01\01\D4\40\96\40\40\40\40\40\40\00\00\00\00\00\00\00\FF\FF\FF\48\01\01\01\00\00\00\00\20\CA\07\52\6D\7F\7F\7F\7F\7F\7F\FF\FF\FF\FF\A5\98\FF\FF\FF\7F\7F\00\00\D7\37\00\00\00\FF\FF\FF\FF\FF\44\FF\0E\82\80\80\01\01\01\01\A4\FF\FF\FF\FF\FF\FF\40\7F\7F\7F\7F\7F\7F\FF\FF\7F\7F\7F\7F\7F\7F\7F\0A\00\00\7F\7F\7F\7F\7F\7F\51\01\01\01\01\01\01\01\01\01\01\01\01\01\01\7F\7F\7F\7F\7F\7F\00\00\00\00\00\00\7A\7F\7F\00\00\00\00\00\00\00\80\80\80\80\03\7F\7F\7F\7F\7F\7F\7F\7F\7F\FB\40\40\40\2D\00\00\40\40\40\40\40\40\FF\FF\FF\FF\FF\FF\FF\80\80\80\80\7F\7F\71\FF\FF\FF\FF\FF\FF\FF\91\A9\80\80\80\80\80\00\00\80\80\80\80\80\80\80\40\40\77\FF\FF\FF\FF\B9\FF\FF\F9\FF\FF\80\80\80\80\80\80\00\00\00", align 16
declare <4 x double> @llvm.fabs.v4f64(<4 x double>)

; A function, the memory that it starts with, the distance between its pointers, and a hash of the memory that it leaves.
%Run = type { ptr, ptr, i32, i32 }

@memory = internal global [2048 x i8] zeroinitializer, align 16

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
  %Run {ptr @f0.2, ptr @input0, i32 4, i32 272739575},
  %Run {ptr @f0.2, ptr @input1, i32 4, i32 808571728},
  %Run {ptr @f0.2, ptr @input2, i32 4, i32 779447442}
]
