; The spellings of clang 23.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

@singles = dso_local constant [6 x float] [float 1.000000e-01, float -nan(0x5), float +snan(0x200000), float 1.000530e-42, float +inf, float f0x3EAAAAAB], align 16
@halves = internal constant <{ half, bfloat }> <{ half 9.997550e-02, bfloat 1.000980e-01 }>, align 2
@doubles = dso_local constant [2 x double] [double +qnan, double f0x3FD5555555555555], align 8

define dso_local void @constants(ptr noundef writeonly captures(none) initializes((0, 24)) %0, ptr %1, ptr %2) local_unnamed_addr #0 {
  tail call void @llvm.memcpy.p0.p0.i64(ptr noundef nonnull align 4 dereferenceable(24) %0, ptr align 16 @singles, i64 24, i1 false)
  %4 = load i32, ptr @halves, align 2
  store i32 %4, ptr %1, align 2
  %5 = load double, ptr getelementptr inbounds nuw (i8, ptr @doubles, i64 8), align 8
  store double %5, ptr %2, align 8
  ret void
}
; run: @constants(a: i32[6], b: i16[2], c: f64[1]) == a: {0x3dcccccd, 0xffc00005, 0x7fa00000, 714, 0x7f800000, 0x3eaaaaab}, b: {0x2e66, 0x3dcd}, c: {0.3333333333333333}

define dso_local zeroext i1 @masked(ptr noalias noundef %0, <4 x i32> noundef %1) #0 {
  %3 = alloca <4 x i32>, align 16
  call void @llvm.lifetime.start.p0(ptr %3) #1
    #dbg_value(ptr %0, !0, !DIExpression(), !0)
  %4 = icmp samesign ult <4 x i32> %1, splat (i32 2)
  %5 = getelementptr inbounds nuw [4 x i8], ptr %0, <4 x i32> %1
  %6 = tail call <4 x float> @llvm.masked.gather.v4f32.v4p0(<4 x ptr> align 4 %5, <4 x i1> %4, <4 x float> splat (float -inf))
  %7 = fmul <4 x float> %6, splat (float 2.000000e+00)
  tail call void @llvm.masked.store.v4f32.p0(<4 x float> %7, ptr align 4 %0, <4 x i1> <i1 true, i1 true, i1 true, i1 false>)
  %8 = extractelement <4 x float> %7, i64 3
  %9 = call i1 @llvm.is.fpclass.f32(float %8, /* (inf) */ i32 516)
  call void @llvm.lifetime.end.p0(ptr %3) #1
  ret i1 %9
}
; run: @masked(a: f32{1, 2, 3}, [1, 0, 2, 3]) == true, a: {4, 2, -inf}
; run: @masked(a: f32{1, 2, 3}, 0) == false, a: {2, 2, 2}

attributes #0 = { nounwind uwtable "min-legal-vector-width"="0" "target-cpu"="x86-64" }
attributes #1 = { nocallback nocreateundeforpoison nounwind willreturn memory(read, argmem: readwrite, errnomem: none) }

!0 = !{}

define { i32, i64 } @searches(<4 x i32> %data, <4 x i1> %mask) {
  %last = call i32 @llvm.experimental.vector.extract.last.active.v4i32(<4 x i32> %data, <4 x i1> %mask, i32 -1)
  %first = call i64 @llvm.experimental.cttz.elts.i64.v4i1(<4 x i1> %mask, i1 false)
  %half = insertvalue { i32, i64 } poison, i32 %last, 0
  %both = insertvalue { i32, i64 } %half, i64 %first, 1
  ret { i32, i64 } %both
}
; run: @searches([5, 6, 7, 8], [false, true, true, false]) == 7, 1
; run: @searches([5, 6, 7, 8], false) == -1, 4
