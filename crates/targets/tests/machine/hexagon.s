.macro go label
  jump \label
.endm

.macro transfer call, file
  r6 = #\call
  r0 = #\file
  r1 = r27
  r2 = #SIZE
  trap0(#1)
.endm

taken:
  r28 = #1
  memb(r27+#TAKEN) = r28
done:
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 29, 30, 31
    memw(r27+#GENERAL+4*\n) = r\n
  .endr
  r28 = p3:0
  memw(r27+#OTHERS) = r28
  transfer 64, 1
_start:
  r27 = ##record
  transfer 63, 0
  p0 = cmp.eq(r0, #0)
  if (p0) jump exit
  r28 = memw(r27+#OTHERS)
  p3:0 = r28
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 29, 30, 31
    r\n = memw(r27+#GENERAL+4*\n)
  .endr
  r28 = memw(r27+#0)
  jumpr r28
exit:
  r6 = #93
  trap0(#1)
