//! How types, strings and comments are spelled in C that is also C++.

use std::collections::BTreeSet;

use tenonc_ir::{Result, Type, TypeKind, bail};
use tenonc_isa::OpaqueFunction;

/// Spells types, and remembers those that need a `typedef`.
#[derive(Default)]
pub struct Types(BTreeSet<(bool, String)>);

impl Types {
    pub fn name(&mut self, ty: Type) -> Result<String> {
        if ty.is_vector() && ty.element_bits() >= 8 && ty.bytes().is_power_of_two() {
            let (element, bytes) = (self.name(ty.element())?, ty.bytes());
            self.0.insert((true, format!("typedef {element} tenon_{ty} __attribute__((vector_size({bytes})));\n")));
            return Ok(format!("tenon_{ty}"));
        }
        Ok(match ty {
            Type::VOID => "void".into(),
            Type::I1 => "bool".into(),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => format!("int{}_t", ty.bits()),
            Type::I128 => {
                self.0.insert((false, "__extension__ typedef __int128 tenon_i128;\n".into()));
                "tenon_i128".into()
            }
            Type::F32 => "float".into(),
            Type::F64 => "double".into(),
            Type::F80 => "long double".into(),
            Type::F128 => {
                self.0.insert((false, QUAD.into()));
                "tenon_f128".into()
            }
            _ if ty.kind() == TypeKind::Ptr => "void *".into(),
            _ => bail!("C has no type for {ty}"),
        })
    }

    pub fn typedefs(&self) -> String {
        self.0.iter().map(|entry| entry.1.as_str()).collect()
    }

    /// Without its semicolon.
    pub fn prototype(&mut self, function: &OpaqueFunction) -> Result<String> {
        let params = function.params.iter().map(|&ty| self.name(ty)).collect::<Result<Vec<_>>>()?;
        Ok(format!("{}({})", declare(&self.name(function.result)?, &function.name), parameters(&params)))
    }
}

const QUAD: &str = "#if __LDBL_MANT_DIG__ == 113\ntypedef long double tenon_f128;\n#else\n\
                    __extension__ typedef __float128 tenon_f128;\n#endif\n";

pub fn declare(ty: &str, name: &str) -> String {
    format!("{ty}{}{name}", if ty.ends_with('*') { "" } else { " " })
}

pub fn parameters(params: &[String]) -> String {
    if params.is_empty() { "void".into() } else { params.join(", ") }
}

/// Text with nothing in it that could end a string or a comment, or start an escape or a trigraph.
pub fn inert(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _.,:;<>(){}[]+-=%$#@&|!".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") })
        .collect()
}
