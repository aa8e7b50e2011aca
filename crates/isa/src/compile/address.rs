//! Kinds of address. Each form gives a meaning, from which its shape is derived, a syntax and named bit strings.

use tenonc_ir::{Op, Type};

use super::Compiler;
use super::bits::{self, Bit};
use super::value::{Kind, Value};
use crate::syntax::{Checked, Declaration, Item, Place};
use crate::{
    AddressForm, AddressKind, Chunk, ClassId, Guard, IndexExtension, NodeId, NodeKind, OperandKind, Piece, Range,
    Shape, Source, Template, Word,
};

/// A form whose parts are not yet sorted into those of fixed width and the others.
struct Draft {
    form: AddressForm,
    parts: Vec<(String, Vec<Bit>)>,
    place: Place,
}

/// A form's shape, and which component each of its operands is.
struct Layout {
    shape: Shape,
    components: Vec<Option<u8>>,
    class: Option<ClassId>,
}

impl Compiler {
    pub(super) fn address_kind(&mut self, name: String, declaration: &Declaration) -> Checked<()> {
        self.claim(&name, self.isa.address_kinds.values().iter().map(|kind| kind.name.as_str()), 255)?;
        let place = self.place;
        let (mut drafts, mut class) = (Vec::new(), None);
        self.walk(&declaration.body, &mut |this, item| match item {
            Item::Declaration(form) if form.keyword.text == "form" => {
                let outer = this.scope.len();
                this.place = form.keyword.place;
                drafts.push(this.form(form, &mut class)?);
                this.scope.truncate(outer);
                Ok(())
            }
            _ => Err(place.fault("an address holds only forms")),
        })?;
        let class = class.or(self.isa.class_of(self.isa.pointer)).filter(|_| !drafts.is_empty());
        let class = class.ok_or_else(|| place.fault("an address needs a form, and a class that holds pointers"))?;

        let mut parts = Vec::new();
        let general = drafts[drafts.len() - 1].parts.clone();
        for (name, _) in general.iter().chain(&drafts.iter().flat_map(|draft| draft.parts.clone()).collect::<Vec<_>>())
        {
            if parts.iter().any(|part: &(String, _, _)| part.0 == *name) {
                continue;
            }
            let (is_general, mut strings) = (parts.len() < general.len(), Vec::new());
            for draft in &drafts {
                let own = draft.parts.iter().find(|part| part.0 == *name);
                if own.is_none() && is_general {
                    return Err(draft
                        .place
                        .fault(format!("this form lacks the part `{name}`, which the last one has")));
                }
                strings.push(own.map(|part| part.1.clone()));
            }
            let mut widths = strings.iter().flatten().map(|bits| bits::word(bits).map(|word| word.bits));
            let fixed = widths.next().flatten().filter(|&first| widths.all(|width| width == Some(first)));
            if fixed.is_none() && !is_general {
                return Err(place.fault(format!("`{name}` is in only some forms, so it must be as wide in each")));
            }
            for (draft, string) in drafts.iter_mut().zip(&strings) {
                draft.form.parts.push(match (string, fixed) {
                    (None, _) => Vec::new(),
                    (Some(string), Some(_)) => bits::word(string).into_iter().collect(),
                    (Some(string), None) => {
                        bits::words(&bits::chunks(string, draft.place)?).into_iter().cloned().collect()
                    }
                });
            }
            parts.push((name.clone(), fixed, is_general));
        }
        let forms: Vec<AddressForm> = drafts.into_iter().map(|draft| draft.form).collect();
        self.definitions.address_parts.push(parts);
        self.isa.address_kinds.push(AddressKind { name, class, shapes: widest_shapes(&forms), forms }.into());
        Ok(())
    }

    fn form(&mut self, declaration: &Declaration, class: &mut Option<ClassId>) -> Checked<Draft> {
        let place = self.place;
        self.declare_operands(&declaration.params)?;
        let (meaning, condition) =
            declaration.value.as_ref().ok_or_else(|| place.fault("write `form(...): sum`"))?.guarded();
        let sum = self.typed(meaning, self.isa.pointer)?;
        let empty = Shape {
            has_base: false,
            scales: 0,
            extension: IndexExtension::None,
            displacement: Range::ZERO,
            relocation: None,
        };
        let mut layout = Layout { shape: empty, components: vec![None; self.operands.len()], class: None };
        if self.add_term(sum, &mut layout).is_none() || layout.components.contains(&None) {
            let help = "it is a sum of at most a base, an index that may be extended and shifted, and a displacement";
            return Err(meaning.place.fault("this is not an address made of the form's operands").help(help));
        }
        *class = class.or(layout.class);
        let component = |operand: u8| layout.components.get(usize::from(operand)).copied().flatten().unwrap_or(operand);

        let mut guards = Vec::new();
        if let Some(condition) = condition {
            self.guards(condition, &mut guards)?;
        }
        // Numbered beyond any real operand, so that `component` leaves them as they are.
        self.scope.push(("factor".to_owned(), Value::Operand(AddressForm::FACTOR)));
        self.scope.push(("signed_displacement".to_owned(), Value::Operand(AddressForm::SIGNED_DISPLACEMENT)));
        let (mut syntax, mut parts) = (Vec::new(), Vec::new());
        self.clauses(&declaration.body, |this, clause| {
            match clause.keyword.text.as_str() {
                "syntax" => syntax = this.syntax(clause.only()?)?,
                "bits" => {
                    this.scope.retain(|binding| !matches!(binding.1, Value::Operand(AddressForm::FACTOR..)));
                    for expr in &clause.values {
                        let (name, bits) = expr.split("=").ok_or_else(|| expr.place.fault("expected `part = bits`"))?;
                        parts.push((this.string(name)?, this.bits(bits)?));
                    }
                }
                _ => return Err(clause.unknown(&["syntax", "bits"])),
            }
            Ok(())
        })?;
        if syntax.is_empty() {
            return Err(place.fault("a form needs a `syntax`, before its `bits`"));
        }
        let words: Vec<Word> = (parts.iter().flat_map(|part| &part.1))
            .filter_map(|bit| match bit {
                Bit::Chunk(Chunk::Word(word)) => Some(word.clone()),
                _ => bits::word(std::slice::from_ref(bit)),
            })
            .collect();
        self.require_room(&words.iter().collect::<Vec<_>>(), &mut guards, place)?;

        for guard in &mut guards {
            match guard {
                Guard::Bits { operand, .. } | Guard::Fits { operand, .. } => *operand = component(*operand),
                Guard::Same(left, right) => (*left, *right) = (component(*left), component(*right)),
            }
        }
        for bit in parts.iter_mut().flat_map(|part| &mut part.1) {
            let sources: Vec<&mut Source> = match bit {
                Bit::Field { source, .. } | Bit::Inverted { source, .. } => vec![source],
                Bit::Chunk(Chunk::Word(word)) => word.fields.iter_mut().map(|field| &mut field.source).collect(),
                _ => Vec::new(),
            };
            for source in sources {
                if let Source::Operand(operand) = source {
                    *operand = component(*operand);
                }
            }
        }
        for template in &mut syntax {
            let mut renumbered = Template::default();
            for piece in template.pieces() {
                renumbered.push(if let Piece::Operand(operand) = piece {
                    Piece::Operand(component(operand))
                } else {
                    piece
                });
            }
            *template = renumbered;
        }
        Ok(Draft { form: AddressForm { shape: layout.shape, guards, syntax, parts: Vec::new() }, parts, place })
    }

    fn add_term(&self, term: NodeId, layout: &mut Layout) -> Option<()> {
        let node = &self.nodes[term.index()];
        match node.kind {
            NodeKind::Op(Op::Add, _) => node.args.iter().try_for_each(|&arg| self.add_term(arg, layout)),
            NodeKind::Op(Op::Shl, _) => {
                layout.shape.scales = match self.nodes[node.args[1].index()].kind {
                    NodeKind::Constant(count @ 0..8) => 1 << count,
                    _ => match self.take(node.args[1], AddressForm::SCALE, layout)? {
                        OperandKind::Immediate(Range { least: 0, most: most @ ..8, .. }) => u8::MAX >> (7 - most),
                        _ => return None,
                    },
                };
                self.add_index(node.args[0], layout)
            }
            NodeKind::Operand(operand) => match self.operands[usize::from(operand)].kind {
                Kind::Operand(OperandKind::Register { .. }) if layout.shape.has_base => self.add_index(term, layout),
                Kind::Operand(OperandKind::Register { .. }) => {
                    layout.shape.has_base = true;
                    self.take(term, AddressForm::BASE, layout).map(drop)
                }
                _ => {
                    (layout.shape.displacement, layout.shape.relocation) =
                        match self.take(term, AddressForm::DISPLACEMENT, layout)? {
                            OperandKind::Immediate(range @ Range { list: None, .. }) => (range, None),
                            OperandKind::Symbol(id) => (Range::new(i32::MIN.into(), i32::MAX.into(), 0), Some(id)),
                            _ => return None,
                        };
                    Some(())
                }
            },
            _ => self.add_index(term, layout),
        }
    }

    fn add_index(&self, mut term: NodeId, layout: &mut Layout) -> Option<()> {
        let node = &self.nodes[term.index()];
        if let NodeKind::Op(op @ (Op::ZExt | Op::SExt), _) = node.kind {
            term = Some(node.args[0]).filter(|arg| self.nodes[arg.index()].ty == Type::I32)?;
            layout.shape.extension = if op == Op::ZExt { IndexExtension::Zero32 } else { IndexExtension::Sign32 };
        }
        layout.shape.scales = layout.shape.scales.max(1);
        matches!(self.take(term, AddressForm::INDEX, layout)?, OperandKind::Register { .. }).then_some(())
    }

    /// Makes the operand at `node` the address's `component`, which it must not have yet.
    fn take(&self, node: NodeId, component: u8, layout: &mut Layout) -> Option<OperandKind> {
        let NodeKind::Operand(operand) = self.nodes[node.index()].kind else { return None };
        let Kind::Operand(kind) = self.operands[usize::from(operand)].kind else { return None };
        if let OperandKind::Register { class, .. } = kind {
            layout.class = Some(class);
        }
        let is_free = !layout.components.contains(&Some(component));
        (is_free && layout.components[usize::from(operand)].replace(component).is_none()).then_some(kind)
    }
}

fn widest_shapes(forms: &[AddressForm]) -> Vec<Shape> {
    let includes = |wide: &Shape, narrow: &Shape| {
        let (outer, inner) = (wide.displacement, narrow.displacement);
        Shape { displacement: inner, ..*wide } == *narrow
            && outer.contains(inner.least)
            && outer.contains(inner.most)
            && (outer.shift <= inner.shift || inner.least == inner.most)
    };
    let mut shapes: Vec<Shape> = Vec::new();
    for form in forms {
        if !shapes.iter().any(|shape| includes(shape, &form.shape)) {
            shapes.retain(|shape| !includes(&form.shape, shape));
            shapes.push(form.shape);
        }
    }
    shapes
}
