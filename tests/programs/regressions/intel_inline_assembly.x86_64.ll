@cell = internal global i32 30

define i32 @main() {
  %sum = call i32 asm inteldialect "mov $0, dword ptr $1\0Aadd $0, $2\0Alea $0, [${0:q} + ${0:q}]", "=&r,*m,i,~{flags}"(ptr elementtype(i32) @cell, i32 12)
  ; Another section is a matter for the whole module.
  call void asm sideeffect ".pushsection .rodata\0A.byte 1\0A.popsection", ""()
  %status = sub i32 %sum, 84
  ret i32 %status
}
