; What the reader keeps for the optimizer.

define internal i32 @facts(ptr noalias %to, ptr byval([3 x i64]) align 8 %copy, i16 signext %i, float %x) #0 {
entry:
  %at = getelementptr inbounds [4 x i32], ptr %to, i64 1, i16 %i
  %n = load volatile i32, ptr %at, align 16, !tbaa !0
  %p = load ptr, ptr %copy, align 8, !tbaa !4
  %q = load ptr, ptr %to, align 8, !tbaa !7
  store i8 0, ptr %p, align 1, !tbaa !8
  %half = sdiv exact i32 %n, 2
  %sum = fadd reassoc nsz float %x, %x
  %a = call i32 @pure(i32 %half)
  %b = call i32 @may_loop(i32 %a)
  %wide = sext i32 %b to i64
  %hint = call i64 @llvm.expect.i64(i64 %wide, i64 0)
  %rare = icmp ne i64 %hint, 0
  br i1 %rare, label %unusual, label %usual
unusual:
  br label %usual
usual:
  %result = phi i32 [ 1, %unusual ], [ %a, %entry ]
  ret i32 %result
}
@keep = constant ptr @facts
; compile: -O0
; check: local func @facts
; sameln: ptr noalias
; sameln: ptr byval 24 align 8
; sameln: i16 sext
; sameln: noinline
; check: ptradd inbounds %0, 16
; check: mul nsw
; check: load volatile $(=%\d+), align 16, class 1
; nextln: class 2
; nextln: class 2
; not: class
; check: sdiv exact
; check: fadd reassoc nsz
; check: call pure @pure
; check: call @may_loop
; check: unusual cold

declare i32 @pure(i32) #1
declare i32 @may_loop(i32) #2

attributes #0 = { noinline }
attributes #1 = { willreturn memory(none) }
attributes #2 = { memory(none) }

!0 = !{!1, !1, i64 0}
!1 = !{!"int", !2, i64 0}
!2 = !{!"omnipotent char", !3, i64 0}
!3 = !{!"Simple C/C++ TBAA"}
!4 = !{!5, !5, i64 0}
!5 = !{!"p1 int", !6, i64 0}
!6 = !{!"any pointer", !2, i64 0}
!7 = !{!6, !6, i64 0}
!8 = !{!2, !2, i64 0}
