//! Cuts a failing input down to what it needs in order to fail.

use anyhow::Result;

use super::program::{Exit, Op, Program};

/// Deletes ever shorter runs of the items, for as long as the rest fail.
pub fn shorten<T: Clone>(mut items: Vec<T>, mut fails: impl FnMut(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    let mut length = items.len().div_ceil(2);
    while length > 0 {
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            let rest = [&items[..start], &items[end..]].concat();
            if fails(&rest)? {
                items = rest;
            }
            end = start;
        }
        length = if length == 1 { 0 } else { length.min(items.len().max(1)).div_ceil(2) };
    }
    Ok(items)
}

pub fn programs(mut all: Vec<Program>, mut fails: impl FnMut(&[Program]) -> Result<bool>) -> Result<Vec<Program>> {
    while all.len() > 1 {
        let (first, second) = all.split_at(all.len() / 2);
        all = match fails(first)? {
            true => first.to_vec(),
            false if fails(second)? => second.to_vec(),
            false => return shorten(all, fails),
        };
    }
    let Some(mut program) = all.pop() else { return Ok(all) };
    let mut fails = |program: &Program| fails(std::slice::from_ref(program));
    loop {
        let before = size(&program);
        program = straighten(program, &mut fails)?;
        program = delete_statements(program, &mut fails)?;
        if size(&program) == before {
            return Ok(vec![program]);
        }
    }
}

fn size(program: &Program) -> usize {
    let blocks = program.functions.iter().flat_map(|function| &function.blocks);
    blocks.map(|block| block.statements.len() + block.exit.targets().len()).sum()
}

fn straighten(mut program: Program, fails: &mut impl FnMut(&Program) -> Result<bool>) -> Result<Program> {
    for function in 0..program.functions.len() {
        for block in 0..program.functions[function].blocks.len() {
            let targets = program.functions[function].blocks[block].exit.targets();
            for &target in targets.iter().rev().take(2).filter(|&&target| targets.len() > 1 && target > block) {
                let mut candidate = program.clone();
                candidate.functions[function].blocks[block].exit = Exit::Jump(target);
                if fails(&candidate)? {
                    program = candidate;
                    break;
                }
            }
        }
    }
    Ok(program)
}

fn delete_statements(program: Program, fails: &mut impl FnMut(&Program) -> Result<bool>) -> Result<Program> {
    let keeping = |ids: &[usize]| {
        let mut candidate = program.clone();
        for function in candidate.functions.iter_mut().filter(|function| function.intrinsic.is_none()) {
            function.blocks.iter_mut().for_each(|block| block.statements.retain(|it| ids.contains(&it.id)));
        }
        candidate
    };
    let own = program.functions.iter().filter(|function| function.intrinsic.is_none());
    let ids = own.flat_map(|function| function.statements()).map(|statement| statement.id).collect();
    let reduced = keeping(&shorten(ids, |ids| fails(&keeping(ids)))?);

    let mut candidate = reduced.clone();
    for position in 0..reduced.functions.len() - 1 {
        let mut statements = reduced.functions.iter().flat_map(|function| function.statements());
        if !statements.any(|statement| matches!(statement.op, Op::Call(callee) if callee == position)) {
            // As the meaning of an intrinsic, it has no text.
            candidate.functions[position].intrinsic.get_or_insert_default();
        }
    }
    Ok(if fails(&candidate)? { candidate } else { reduced })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_matters_is_left() {
        let left = super::shorten((0..100).collect(), |items| Ok(items.contains(&7) && items.contains(&93)));
        assert_eq!(left.unwrap(), [7, 93]);
    }
}
