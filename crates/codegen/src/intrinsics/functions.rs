//! Replaces a call of a description's `function` with what that computes.

use tenonc_ir::{Builder, Function, Module, Op, Result, Type, Value, bail};
use tenonc_isa::{DefinedFunction, NodeKind};

use super::{arithmetic, expand, signature};

/// Removes the call, and gives what stands for its value.
pub(super) fn replace(
    module: &Module,
    name: &str,
    defined: &DefinedFunction,
    function: &mut Function,
    call: Value,
) -> Result<Option<Value>> {
    let (args, wanted) = (function.args(call)[1..].to_vec(), function.ty(call));
    let results: Vec<Type> = defined.results.iter().map(|result| defined.nodes[result.index()].ty).collect();
    let given = args.iter().map(|&arg| module.types.layout.without_pointers(function.ty(arg)));
    let expected = match wanted {
        Type::VOID => Vec::new(),
        _ if wanted.is_aggregate() => signature::members(module, wanted),
        _ => vec![wanted],
    };
    if !given.eq(defined.params.iter().copied()) || expected != results {
        let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        bail!("`{name}` takes ({}) and gives ({})", list(&defined.params), list(&results));
    }
    if function[call].op == Op::Invoke {
        super::never_unwind(function, call);
    }

    let mut builder = Builder::before(function, call);
    let mut values = vec![Value::NONE; defined.nodes.len()];
    // Every read sees memory as it was before the call.
    let (stores, others): (Vec<_>, Vec<_>) = defined.nodes.iter().enumerate().partition(|it| it.1.ty == Type::VOID);
    for (index, node) in others.into_iter().chain(stores) {
        let mut inputs: Vec<Value> = node.args.iter().map(|arg| values[arg.index()]).collect();
        values[index] = match node.kind {
            NodeKind::Operand(number) => match args[usize::from(number)] {
                arg if builder.function.ty(arg).is_ptr() => builder.cast(Op::PtrToInt, node.ty, arg),
                arg => arg,
            },
            NodeKind::Shuffle(ref lanes) => {
                let mask = builder.function.add_indices(lanes.iter().map(|lane| lane.first.into()));
                builder.inst(Op::Shuffle, node.ty, &inputs, mask)
            }
            NodeKind::Op(op, imm) if op.is_pure() => arithmetic::operation(&mut builder, op, imm, node.ty, &inputs)?,
            NodeKind::Op(op, imm) => {
                if let Some(address) = inputs.first_mut() {
                    *address = expand::as_pointer(&mut builder, *address);
                }
                builder.inst(op, node.ty, &inputs, imm)
            }
            NodeKind::Constant(bits) => arithmetic::constant(&mut builder, node.ty, bits),
            _ => arithmetic::constant(&mut builder, node.ty, 0),
        };
    }
    let results: Vec<Value> = defined.results.iter().map(|result| values[result.index()]).collect();
    let result = match wanted.is_aggregate() {
        true => Some(builder.inst(Op::Aggregate, wanted, &results, 0)),
        false => results.first().copied(),
    };
    function.remove(call);
    Ok(result)
}
