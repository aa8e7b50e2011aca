//! For the simulator: the instructions that the description leaves opaque, since they work across lanes or have no
//! operation in the IR. Those that the hardware only approximates are computed as exactly as the host can.

use std::f64::consts::TAU;

use tenonc_ir::{Result, Type, bail};
use tenonc_isa::Isa;
use tenonc_mir::Operand;
use tenonc_sim::kernel::Wave;

use super::device::APERTURES;
use super::{V0, VCC, numbers};

const LANES: usize = 32;
const M0: u16 = 125;

pub(super) fn run(isa: &Isa, name: &str, operands: &[Operand], wave: &mut Wave) -> Result<()> {
    let read = |index: usize, lane: usize| operands.get(index).map_or(0, |operand| wave.read(isa, operand, lane).0[0]);
    let (lanes, is_active) = (wave.active_lanes(), |lane: usize| wave.active() >> lane & 1 != 0);
    let or_zero = |index: usize, lane: usize| if is_active(lane % LANES) { read(index, lane % LANES) } else { 0 };
    let named = |lane: usize| (read(1, lane) + read(3, 0)) as usize / 4 % LANES;
    // Each is the position of an operand, a lane and its value.
    let mut writes: Vec<(usize, usize, u64)> = Vec::new();
    match name.trim_end_matches(".offset") {
        "aperture.shared" => writes.push((0, 0, u64::from(APERTURES[0]) << 32)),
        "aperture.private_memory" => writes.push((0, 0, u64::from(APERTURES[1]) << 32)),
        "v_readfirstlane_b32" => writes.push((0, 0, read(1, wave.active_lanes().next().unwrap_or(0)))),
        "v_readlane_b32" => writes.push((0, 0, read(1, read(2, 0) as usize % LANES))),
        "v_writelane_b32" => writes.push((2, read(1, 0) as usize % LANES, read(0, 0))),
        "v_mbcnt_lo_u32_b32" => {
            writes.extend(lanes.map(|lane| {
                (0, lane, u64::from((read(1, lane) & ((1 << lane) - 1)).count_ones()) + read(2, lane) % (1 << 32))
            }));
        }
        "v_mbcnt_hi_u32_b32" => writes.extend(lanes.map(|lane| (0, lane, read(2, lane)))),
        "ds_bpermute_b32" => writes.extend(lanes.map(|lane| (0, lane, or_zero(2, named(lane))))),
        "ds_permute_b32" => {
            writes.extend(wave.active_lanes().map(|lane| (0, lane, 0)));
            let sent = lanes.map(|lane| (0, named(lane), read(2, lane)));
            writes.extend(sent.filter(|write| is_active(write.1)));
        }
        "v_permlane16_b32" | "v_permlanex16_b32" => {
            let (selectors, other_row) =
                (read(3, 0) << 32 | read(2, 0) & 0xffff_ffff, usize::from(name.contains('x')) << 4);
            let sources =
                lanes.map(|lane| (lane, lane & 16 ^ other_row | (selectors >> (lane % 16 * 4) & 15) as usize));
            writes.extend(sources.filter(|pair| is_active(pair.1)).map(|(lane, source)| (0, lane, read(1, source))));
        }
        "v_movrels_b32" | "v_movreld_b32" | "s_movrels_b32" | "s_movreld_b32" => {
            return move_relative(isa, name, operands, wave);
        }
        "ds_swizzle_b32" => {
            let pattern = read(2, 0) as usize;
            let source = |lane: usize| match pattern >> 15 {
                0 => (lane & pattern | pattern >> 5) ^ pattern >> 10,
                _ => lane & !3 | pattern >> (lane % 4 * 2) & 3,
            };
            if pattern >= 0xc000 {
                bail!("the rotating and reversing patterns are not simulated");
            }
            writes.extend(lanes.map(|lane| (0, lane, or_zero(1, source(lane)))));
        }
        _ => {
            let mut mask = 0;
            for lane in lanes {
                let Some((result, bit)) = in_lane(name, [1, 2, 3, 4].map(|index| read(index, lane))) else {
                    bail!("its description does not say what it does");
                };
                writes.extend(result.map(|result| (0, lane, result)));
                mask |= u64::from(bit) << lane;
            }
            let position = operands.iter().take(2).position(|it| it.as_reg().is_some_and(|it| it.ty == Type::I1));
            writes.extend(position.map(|position| (position, 0, mask)));
        }
    }
    writes.into_iter().for_each(|(index, lane, value)| wave.write(isa, &operands[index], lane, &value.into()));
    Ok(())
}

fn move_relative(isa: &Isa, name: &str, operands: &[Operand], wave: &mut Wave) -> Result<()> {
    let (is_source, is_vector) = (name.contains("movrels"), name.starts_with('v'));
    let moved = u32::from(numbers(isa, &operands[usize::from(is_source)]).start).saturating_add(wave.get(M0, 0));
    if moved >= if is_vector { 2 * V0 } else { VCC }.into() {
        bail!("`m0` leads beyond the registers");
    }
    for lane in if is_vector { wave.active_lanes().collect() } else { vec![0] } {
        match is_source {
            true => wave.write(isa, &operands[0], lane, &u64::from(wave.get(moved as u16, lane)).into()),
            false => wave.set(moved as u16, lane, wave.read(isa, &operands[1], lane).0[0] as u32),
        }
    }
    Ok(())
}

/// A format of floating-point numbers, all of whose values an `f64` holds.
#[derive(Clone, Copy)]
struct Format {
    is_double: bool,
}

impl Format {
    fn choose<T>(self, single: T, double: T) -> T {
        if self.is_double { double } else { single }
    }

    fn read(self, bits: u64) -> f64 {
        self.choose(f32::from_bits(bits as u32).into(), f64::from_bits(bits))
    }

    fn round(self, number: f64) -> u64 {
        self.choose((number as f32).to_bits().into(), number.to_bits())
    }

    fn is_small(self, number: f64) -> bool {
        number.abs() < self.choose(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// As its field holds it.
    fn exponent(self, number: f64) -> i32 {
        (self.round(number.abs()) >> self.choose(23, 52)) as i32
    }

    /// The position of its bit in a mask of classes.
    fn class(self, bits: u64) -> u64 {
        let number = self.read(bits);
        let size = [number != 0.0, !self.is_small(number), number.is_infinite()].map(u64::from).iter().sum::<u64>();
        match () {
            () if number.is_nan() => bits >> self.choose(22, 51) & 1,
            () if number.is_sign_negative() => 5 - size,
            () => 6 + size,
        }
    }

    /// Scales `own`, which is one of the other two, so that no step of a division meets a subnormal number. The flag
    /// says that the quotient must be scaled back.
    fn scale_for_division(self, own: f64, below: f64, above: f64) -> (f64, bool) {
        let (step, gap, least) = self.choose((64, 96, 23), (128, 768, 53));
        let (shift, flag) = match (self.is_small(1.0 / below), self.is_small(above / below)) {
            _ if above == 0.0 || below == 0.0 => return (f64::NAN, false),
            _ if self.exponent(above) - self.exponent(below) >= gap => (if own == below { step } else { 0 }, true),
            _ if self.is_small(below) => (step, false),
            (true, true) => (if own == below { -step } else { 0 }, true),
            (true, false) => (-step, false),
            (false, true) => (if own == above { step } else { 0 }, true),
            _ => (if self.exponent(above) <= least { step } else { 0 }, false),
        };
        (libm::ldexp(own, shift), flag)
    }

    /// The quotient, unless the division is a special case.
    fn fix_division(self, quotient: f64, below: f64, above: f64) -> f64 {
        let is_special = [below, above].iter().any(|&number| number == 0.0 || !number.is_finite());
        let size = match () {
            () if is_special => return above / below,
            () if self.exponent(above) - self.exponent(below) < self.choose(-150, -1075) => 0.0,
            () if !quotient.is_finite() => f64::INFINITY,
            () => quotient,
        };
        size.copysign(above * below)
    }
}

/// The result in a register and the bit in a mask, from the operands after the first.
fn in_lane(name: &str, bits: [u64; 4]) -> Option<(Option<u64>, bool)> {
    let is_double = name.contains("f64");
    let (format, stem) =
        (Format { is_double }, name.strip_suffix(if is_double { "_f64" } else { "_f32" }).unwrap_or(name));
    let [a, b, c, d] = bits.map(|bits| format.read(bits));
    let flushed = |number: f64| if format.is_small(number) { 0f64.copysign(number) } else { number };
    let number = match stem.split('<').next()? {
        "v_perm_b32" => {
            return Some((Some(permute_bytes(bits[0] << 32 | bits[1] & 0xffff_ffff, bits[2] as u32)), false));
        }
        "v_cmp_class" | "v_cmpx_class" => return Some((None, bits[1] >> format.class(bits[0]) & 1 != 0)),
        "v_frexp_exp_i32" => return Some((Some(if a.is_finite() { libm::frexp(a).1 as u64 } else { 0 }), false)),
        "v_div_scale" => {
            let (scaled, flag) = format.scale_for_division(b, c, d);
            return Some((Some(format.round(scaled)), flag));
        }
        "v_div_fmas" if bits[3] != 0 => {
            let step = format.choose(64, 128) * if c.abs() >= 2.0 { 1 } else { -1 };
            libm::ldexp(a.mul_add(b, c), step)
        }
        "v_div_fmas" => format.choose((a as f32).mul_add(b as f32, c as f32).into(), a.mul_add(b, c)),
        "v_div_fixup" => format.fix_division(a, b, c),
        "v_frexp_mant" => libm::frexp(a).0,
        "v_ldexp" => libm::ldexp(a, bits[1] as i32),
        "v_fract" => (a - a.floor()).clamp(0.0, 1.0 - format.choose(f32::EPSILON.into(), f64::EPSILON) / 2.0),
        "v_exp" => flushed(libm::exp2(a)),
        "v_log" => libm::log2(flushed(a)),
        "v_sin" => libm::sin(a % 1.0 * TAU),
        "v_cos" => libm::cos(a % 1.0 * TAU),
        _ => return None,
    };
    Some((Some(format.round(number)), false))
}

fn permute_bytes(bytes: u64, selectors: u32) -> u64 {
    let chosen = selectors.to_le_bytes().map(|selector| match selector {
        0..8 => (bytes >> (8 * selector)) as u8,
        8..12 => 0xff * (bytes >> (16 * (selector - 8) + 15) & 1) as u8,
        12 => 0,
        _ => 0xff,
    });
    u32::from_le_bytes(chosen).into()
}
