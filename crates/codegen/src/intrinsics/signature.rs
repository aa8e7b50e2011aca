//! Checks a call against its intrinsic's signature.
//!
//! It also accepts what a C compiler makes of the declarations of `tenonc header`: a pointer for an integer of the
//! same width, and results after the first returned through pointers that follow the inputs.

use tenonc_ir::{Builder, Error, Function, Module, Op, Result, Type, Value, bail};
use tenonc_isa::{Intrinsic, Isa, OperandKind};

pub(super) struct Arguments {
    /// One for each of the instruction's inputs. Immediates are constants in range, of the intrinsic's own types.
    pub inputs: Vec<Value>,
    /// Where the results after the first go, unless the call returns them all.
    pub outputs: Vec<Value>,
}

pub(super) fn check(
    isa: &Isa,
    module: &Module,
    intrinsic: &Intrinsic,
    function: &mut Function,
    call: Value,
) -> Result<Arguments> {
    let Intrinsic { name, params, results, .. } = intrinsic;
    let instruction = &isa[intrinsic.opcode];
    let operands = || instruction.inputs().map(|index| &instruction.operands[index]);
    let mut inputs = function.args(call)[1..].to_vec();
    let given: Vec<Type> = inputs.iter().map(|&arg| function.ty(arg)).collect();
    let returned = members(module, function.ty(call));
    let outputs = inputs.split_off(params.len().min(given.len()));

    let fits = |given: Type, wanted: Type| {
        given == wanted || given == Type::PTR && wanted == isa.pointer || is_regrouped(given, wanted)
    };
    let takes = inputs.len() == params.len()
        && operands().zip(params).zip(&given).all(|((operand, &wanted), &given)| match operand.kind {
            OperandKind::Immediate(_) => given.is_int() && given.bits() <= 64,
            _ => fits(given, wanted),
        });
    let returns = returned.len() + outputs.len() == results.len()
        && returned.iter().zip(results).all(|(&given, &wanted)| fits(given, wanted))
        && (outputs.is_empty() || returned.len() == 1 && given[params.len()..].iter().all(|&ty| ty == Type::PTR));
    if !takes || !returns {
        let (wanted, found) = (spell(results, "", params), spell(&returned, "", &given));
        return Err(Error::new(format!("`{name}` is called as `{found}`, but it is `{wanted}`"))
            .with_help(format!("write `declare {}`", spell(results, &format!("@{name}"), params))));
    }

    for ((operand, &ty), input) in operands().zip(params).zip(&mut inputs) {
        if is_regrouped(function.ty(*input), ty) {
            *input = Builder::before(function, call).cast(Op::Bitcast, ty, *input);
        }
        let OperandKind::Immediate(range) = operand.kind else { continue };
        let (Op::Const, Some(signed)) = (function[*input].op, function.as_signed(*input)) else {
            bail!("the argument `{}` of `{name}` must be a constant, {range}", operand.name);
        };
        let number = if range.is_signed() { signed } else { function[*input].imm as i64 };
        if !range.contains(number) {
            bail!("the argument `{}` of `{name}` is {signed}, which is out of range: it must be {range}", operand.name);
        }
        *input = function.constant(ty, number as u64);
    }
    Ok(Arguments { inputs, outputs })
}

/// Whether these are two ways to divide the same bits into lanes. A register holds either.
pub(super) fn is_regrouped(given: Type, wanted: Type) -> bool {
    given != wanted
        && [given, wanted].iter().all(|ty| ty.is_vector() && !ty.element().is_ptr())
        && given.bits() == wanted.bits()
}

/// The types of what a call of type `ty` returns.
pub(super) fn members(module: &Module, ty: Type) -> Vec<Type> {
    match ty {
        Type::VOID => Vec::new(),
        // An instruction has far fewer operands than an array may have members.
        _ if ty.is_aggregate() => (0..64).map_while(|index| Some(module.types.member(ty, index)?.0)).collect(),
        _ => vec![ty],
    }
}

/// A function's type, as LLVM writes it.
fn spell(results: &[Type], name: &str, params: &[Type]) -> String {
    let list = |types: &[Type]| types.iter().map(|&ty| spell_type(ty)).collect::<Vec<_>>().join(", ");
    let result = match results {
        [] => "void".to_owned(),
        [_] => list(results),
        _ => format!("{{ {} }}", list(results)),
    };
    format!("{result} {name}({})", list(params))
}

fn spell_type(ty: Type) -> String {
    match ty {
        _ if ty.is_vector() => format!("<{} x {}>", ty.lanes(), spell_type(ty.element())),
        Type::F16 => "half".into(),
        Type::F32 => "float".into(),
        Type::F64 => "double".into(),
        Type::F80 => "x86_fp80".into(),
        Type::F128 => "fp128".into(),
        _ => ty.to_string(),
    }
}
