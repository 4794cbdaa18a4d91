; Integers of odd widths touch only their own bytes.

define i64 @odd(ptr %three, ptr %seven) {
  %small = load i24, ptr %three, align 1
  %large = load i56, ptr %seven, align 1
  %next = add i24 %small, 1
  store i24 %next, ptr %three, align 1
  %halved = ashr i56 %large, 1
  store i56 %halved, ptr %seven, align 1
  %lanes = bitcast i24 %small to <3 x i8>
  %last = extractelement <3 x i8> %lanes, i32 2
  %result = sext i8 %last to i64
  ret i64 %result
}
; run: @odd(a: i8{255, 255, 255}, b: i8{2, 1, 0, 0, 0, 0, 128}) == -1, a: {0, 0, 0}, b: {129, 0, 0, 0, 0, 0, 192}
