//! Building modules, and passes that change them.

use std::io;
use std::sync::mpsc;

use tenonc::ir::{Op, Type};
use tenonc::mir::Point;
use tenonc::{Error, Linkage, Module, Options};

use crate::{options, run};

const POINTS: [Point; 3] = [Point::AfterSelection, Point::AfterAllocation, Point::AfterFraming];
const SUBTRACT: &str = "define i32 @f(i32 %a, i32 %b) {\n  %c = sub i32 %a, %b\n  ret i32 %c\n}";
const CALLER: &str = r#"int f(int, int); int main(void) { printf("%d", f(7, 5)); }"#;

fn subtract(options: &Options) -> Module {
    Module::read("f.ll", SUBTRACT.into(), options).unwrap()
}

fn refusal(options: &Options) -> String {
    subtract(options).compile(options, &mut io::sink()).err().expect("an error").to_string()
}

#[test]
fn a_built_loop_runs() -> Result<(), Error> {
    let options = options();
    let mut module = Module::new("built", &options)?;
    module.define_constant("format", Linkage::Internal, b"%ld\0", 1)?;
    module.declare_function("show", &[Type::PTR, Type::I64], Type::VOID)?;
    module.declare_function("factorial", &[Type::I64], Type::VOID)?;
    module.define_function("factorial", Linkage::External, |f| {
        let (n, one) = (f.params(f.entry())[0], f.integer(Type::I64, 1));
        let (body, exit) = (f.add_block(&[Type::I64, Type::I64]), f.add_block(&[]));
        f.jump(body, &[n, one]);
        f.move_to_end(body);
        let params = f.params(body);
        let product = f.compute(Op::Mul, Type::I64, &params);
        let next = f.compute(Op::Sub, Type::I64, &[params[0], one]);
        let goes_on = f.compare("sgt", next, one);
        f.branch(goes_on, (body, &[next, product]), (exit, &[]));
        f.move_to_end(exit);
        let format = f.symbol("format");
        f.call("show", &[format, product]);
        f.ret(None);
        Ok(())
    })?;
    let driver = "void factorial(long); void show(char *f, long n) { printf(f, n); } int main(void) { factorial(10); }";
    assert_eq!(run(module, &options, driver), "3628800");
    Ok(())
}

#[test]
fn an_ir_pass_changes_the_program() {
    let mut options = options();
    options.add_ir_pass("multiply", |f| {
        let old = f.instructions(f.entry())[0];
        f.move_before(old);
        let new = f.compute(Op::Mul, Type::I32, &f.args(old));
        f.replace_uses(old, new);
        f.remove(old);
        Ok(())
    });
    assert_eq!(run(subtract(&options), &options, CALLER), "35");
}

#[test]
fn a_machine_pass_changes_the_program_at_each_point() {
    for point in POINTS {
        let mut options = options();
        options.add_machine_pass("or", point, |f| {
            let old = f.instructions().find(|instruction| instruction.name() == "sub.rr<i32>").unwrap();
            assert_eq!(old.origin().line, Some(2));
            assert!(old.operands().all(|operand| operand.ty() == Type::I32));
            let results: Vec<_> = old.operands().filter(|it| it.is_written()).filter_map(|it| it.register()).collect();
            let inputs: Vec<_> = old.operands().filter_map(|operand| operand.argument()).collect();
            f.replace(old.position(), "or.rr<i32>", &results, &inputs)
        });
        assert_eq!(run(subtract(&options), &options, CALLER), "7", "{point:?}");
    }
}

#[test]
fn accesses_cover_folded_and_implicit_forms() {
    let source = "declare void @g()
        define void @f(ptr %p, i64 %i, i32 %x) {
          %q = getelementptr [2 x i32], ptr %p, i64 %i, i64 -3
          %a = load i32, ptr %q
          %b = add i32 %a, %x
          store i32 %b, ptr %q
          %old = atomicrmw xchg ptr %p, i16 1 seq_cst
          call void @g()
          store volatile i8 0, ptr %p
          ret void
        }";
    let (mut options, (sender, found)) = (options(), mpsc::channel());
    options.add_machine_pass("list", Point::AfterFraming, move |function| {
        for access in function.instructions().flat_map(|instruction| instruction.accesses()) {
            let (direction, address) = (access.direction(), access.address().unwrap());
            sender.send(format!("{direction:?} {} {address}", access.width())).unwrap();
        }
        Ok(())
    });
    tenonc::compile("f.ll", source.into(), &options, &mut io::sink()).unwrap();
    let found = found.try_iter().collect::<Vec<_>>().join("\n").replace("rbx", "rdi");
    for access in
        ["Write 8 [rsp-8]", "Read 4 [rdi+rsi*8-12]\nWrite 4 [rdi+rsi*8-12]", "ReadWrite 2 [rdi]", "Read 8 [rsp]"]
    {
        assert!(found.contains(access), "{access}\n{found}");
    }
}

#[test]
fn a_mistake_in_a_pass_is_an_error_that_names_it() {
    type Mistake = fn(&mut tenonc::ir::Function<'_>);
    let mistakes: [(Mistake, &str); 4] = [
        (|f| f.remove(f.instructions(f.entry())[0]), "error"),
        (|f| _ = f.call("nothing", &[]), "no function or intrinsic named `nothing`"),
        (|f| _ = f.compute(Op::Add, Type::I64, &f.params(f.entry())), "i64"),
        (|_| panic!("on purpose"), "on purpose"),
    ];
    for (mistake, cause) in mistakes {
        let mut options = options();
        options.add_ir_pass("mine", move |function| {
            mistake(function);
            Ok(())
        });
        let message = refusal(&options);
        assert!(["`mine`", "`f`", cause].iter().all(|part| message.contains(part)), "{message}");
    }
    for (name, cause) in [("nopp", "did you mean `nop`"), ("mov.rr<i32>", "writes 1 and reads 1")] {
        let mut options = options();
        options.add_machine_pass("mine", Point::AfterAllocation, move |function| {
            let position = function.instructions().next().unwrap().position();
            function.insert_before(position, name, &[], &[])
        });
        let message = refusal(&options);
        assert!(message.contains("`mine`") && message.contains(cause), "{message}");
    }
}
