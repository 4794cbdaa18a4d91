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

define i32 @bit_field(ptr %fields, i32 %new) {
  %all = load i136, ptr %fields, align 1
  %up = shl i136 %all, 4
  %down = ashr i136 %up, 124
  %old = trunc i136 %down to i32
  %wide = zext i32 %new to i136
  %placed = shl i136 %wide, 56
  %cleared = and i136 %all, -4722294425275607285761
  %merged = or i136 %cleared, %placed
  store i136 %merged, ptr %fields, align 1
  ret i32 %old
}
; run: @bit_field(a: i8{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0xfe, 0x1f}, 0x4321) == -2, a: {1, 2, 3, 4, 5, 6, 7, 0x21, 0x43, 10, 11, 12, 13, 14, 15, 0xfe, 0x1f}

define i32 @wide_relations(i32 %high, i32 %low) {
  %top = sext i32 %high to i184
  %raised = shl i184 %top, 152
  %bottom = zext i32 %low to i184
  %x = or i184 %raised, %bottom
  %eq = icmp eq i184 %x, 5
  %slt = icmp slt i184 %x, 5
  %ule = icmp ule i184 %x, 5
  %ones = zext i1 %eq to i32
  %tens = select i1 %slt, i32 10, i32 0
  %hundreds = select i1 %ule, i32 100, i32 0
  %some = add i32 %ones, %tens
  %all = add i32 %some, %hundreds
  ret i32 %all
}
; run: @wide_relations(0, 5) == 101
; run: @wide_relations(0, 4) == 110
; run: @wide_relations(1, 5) == 0
; run: @wide_relations(-1, 9) == 10
