//! A value is spilled at its own width, and comes back whole.

use std::sync::mpsc;

use tenonc::Module;
use tenonc::mir::{Direction, Point};

use crate::{case, options, run};

const DRIVER: &str = r#"
void spill_f32(float *), spill_f64(double *), spill_v2f32(float *), spill_v4f32(float *), spill_one_lane(float *),
  spill_fneg(float *), spill_mixed(float *, double *, float *);
void clobber(void) { __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pcmpeqd %xmm\\n, %xmm\\n\n.endr"); }
int main(void) {
  void (*each[])(float *) = {spill_f32, spill_v2f32, spill_v4f32, spill_one_lane, spill_fneg};
  for (int i = 0; i < 5; i++) {
    _Alignas(16) float v[] = {2, 3, 4, 5};
    each[i](v);
    printf("%g %g %g %g, ", v[0], v[1], v[2], v[3]);
  }
  _Alignas(16) float v[] = {2, 3, 4, 5}, f[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, sum = 0;
  double d = 3;
  spill_f64(&d);
  spill_mixed(f, &d, v);
  for (int i = 0; i < 10; i++) sum += f[i];
  printf("%g %g %g", sum, d, v[3]);
}"#;

#[test]
fn spills_are_as_wide_as_their_values() {
    for level in [0, 2] {
        let (mut options, (sender, spills)) = (options(), mpsc::channel());
        options.optimization_level = level;
        options.add_machine_pass("spills", Point::AfterFraming, move |function| {
            let accesses = function.instructions().flat_map(|instruction| instruction.accesses());
            let stores = accesses.filter(|access| access.is_spill() && access.direction() == Direction::Write);
            let mut widths: Vec<_> = stores.map(|access| access.width()).collect();
            widths.sort_unstable();
            sender.send((function.name(), widths)).unwrap();
            Ok(())
        });
        let module = Module::read("typed_spill.ll", case("typed_spill.ll"), &options).unwrap();
        assert_eq!(run(module, &options, DRIVER), "4 3 4 5, 4 9 4 5, 4 9 16 25, 4 9 16 25, -2 3 4 5, 385 81 25");

        let spills: Vec<_> = spills.try_iter().collect();
        assert_eq!(spills.len(), 7);
        for (name, widths) in spills {
            let expected = match name.as_str() {
                "spill_f32" | "spill_one_lane" => vec![4],
                "spill_f64" | "spill_v2f32" => vec![8],
                "spill_v4f32" => vec![16],
                "spill_fneg" => vec![4, 4],
                _ => [&[4; 10][..], &[8, 16]].concat(),
            };
            // At -O0, pointers may be spilled too.
            let is_pointer = |width: &u32| level == 0 && *width == 8;
            let [widths, expected] =
                [widths, expected].map(|all| Vec::from_iter(all.into_iter().filter(|it| !is_pointer(it))));
            assert_eq!(widths, expected, "{name} at -O{level}");
        }
    }
}
