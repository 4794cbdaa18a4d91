; The spellings of clang 19.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

%struct.Pair = type { i8, [2 x double] }

@singles = dso_local constant [4 x float] [float 0x3FB99999A0000000, float 0xFFF80000A0000000, float 0x7FF4000000000000, float 0x3736500000000000], align 16
@halves = internal constant <{ half, bfloat }> <{ half 0xH2E66, bfloat 0xR3DCD }>, align 2
@pair = dso_local constant %struct.Pair { i8 1, [2 x double] [double 1.000000e-01, double 0x3FD5555555555555] }, align 8

define dso_local void @constants(ptr nocapture noundef writeonly %0, ptr %1, ptr %2) local_unnamed_addr #0 {
  tail call void @llvm.memcpy.p0.p0.i64(ptr noundef nonnull align 4 dereferenceable(16) %0, ptr align 16 @singles, i64 16, i1 false)
  %4 = load i32, ptr @halves, align 2
  store i32 %4, ptr %1, align 2
  %5 = load double, ptr getelementptr inbounds (%struct.Pair, ptr @pair, i32 0, i32 1, i64 1), align 8
  store double %5, ptr %2, align 8
  ret void
}
; run: @constants(a: i32[4], b: i16[2], c: f64[1]) == a: {0x3dcccccd, 0xffc00005, 0x7fa00000, 714}, b: {0x2e66, 0x3dcd}, c: {0.3333333333333333}

define dso_local range(i32 0, 16) i32 @masked(ptr noalias noundef %0, i32 noundef %1) #0 {
  %3 = alloca <4 x i32>, align 16
  call void @llvm.lifetime.start.p0(i64 16, ptr %3) #1
  %4 = insertelement <4 x i32> poison, i32 %1, i64 0
  %5 = shufflevector <4 x i32> %4, <4 x i32> poison, <4 x i32> zeroinitializer
  %6 = icmp sgt <4 x i32> %5, <i32 0, i32 1, i32 2, i32 3>
  %7 = tail call <4 x float> @llvm.masked.load.v4f32.p0(ptr %0, i32 4, <4 x i1> %6, <4 x float> poison), !tbaa !0
  %8 = fmul <4 x float> %7, <float 2.000000e+00, float 2.000000e+00, float 2.000000e+00, float 2.000000e+00>
  tail call void @llvm.masked.store.v4f32.p0(<4 x float> %8, ptr %0, i32 4, <4 x i1> %6), !tbaa !0
  %9 = bitcast <4 x i1> %6 to i4
  %10 = zext nneg i4 %9 to i32
  call void @llvm.lifetime.end.p0(i64 16, ptr %3) #1
  ret i32 %10
}
; run: @masked(a: f32{1, 2, 3}, 3) == 7, a: {2, 4, 6}
; run: @masked(f32[n], n) for n in 0..=4

declare void @llvm.lifetime.start.p0(i64 immarg, ptr nocapture) #1

attributes #0 = { nounwind uwtable "min-legal-vector-width"="0" "target-cpu"="x86-64" }
attributes #1 = { nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }

!0 = !{!1, !1, i64 0}
!1 = !{!"float", !2, i64 0}
!2 = !{!"omnipotent char", !3, i64 0}
!3 = !{!"Simple C/C++ TBAA"}
