//! The control-flow analyses against their definitions, on seeded random graphs.

use tenonc_ir::Block;
use tenonc_ir::cfg::{Cfg, Frequencies, Loops};

#[derive(Default)]
struct Analyses {
    cfg: Cfg,
    loops: Loops,
    frequencies: Frequencies,
}

impl Analyses {
    fn compute(&mut self, graph: &[Vec<u32>], weight: impl Fn(Block, usize) -> u32) {
        self.cfg.compute(graph.len(), |block| graph[block.index()].iter().copied().map(Block));
        self.loops.compute(&self.cfg);
        self.frequencies.compute(&self.cfg, &self.loops, weight);
    }
}

fn reached(graph: &[Vec<u32>], from: u32, avoiding: Option<u32>) -> Vec<bool> {
    let mut seen = vec![false; graph.len()];
    let mut pending = vec![from];
    while let Some(block) = pending.pop() {
        if Some(block) != avoiding && !std::mem::replace(&mut seen[block as usize], true) {
            pending.extend(&graph[block as usize]);
        }
    }
    seen
}

#[test]
fn random_graphs_match_the_definitions() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut analyses = Analyses::default();
    for _ in 0..1500 {
        let count = random.u32(2..24);
        let mut target = |from: u32| match random.u8(0..4) {
            0 => random.u32(1..count),
            _ => (from + random.u32(1..3)).min(count - 1),
        };
        let graph: Vec<Vec<u32>> =
            (0..count).map(|from| (0..1 + target(0) % 3).map(|_| target(from)).collect()).collect();
        analyses.compute(&graph, |block, edge| (block.0 + edge as u32) % 3);
        let Analyses { cfg, loops, frequencies } = &analyses;

        let reachable = reached(&graph, 0, None);
        let without: Vec<_> = (0..count).map(|block| reached(&graph, 0, Some(block))).collect();
        let dominates = |a: Block, b: Block| !without[a.index()][b.index()];
        assert!((0..count).all(|block| cfg.is_reachable(Block(block)) == reachable[block as usize]));
        for &a in cfg.order() {
            let dominators = || cfg.order().iter().copied().filter(|&above| dominates(above, a));
            assert_eq!(cfg.idom(a), dominators().rfind(|&above| above != a), "{graph:?}");
            assert_eq!(cfg.dominator_depth(a) as usize, dominators().count() - 1);
            assert!(frequencies[a] > 0.0 && frequencies[a].is_finite());
            assert!(cfg.predecessors(a).iter().all(|from| graph[from.block.index()][from.edge as usize] == a.0));

            let latches: Vec<_> =
                cfg.predecessors(a).iter().map(|from| from.block).filter(|&from| dominates(a, from)).collect();
            assert_eq!(loops.is_header(a), !latches.is_empty());
            for &b in cfg.order() {
                assert_eq!(cfg.dominates(a, b), dominates(a, b));
                assert_eq!(Some(cfg.common_dominator(a, b)), dominators().rfind(|&above| dominates(above, b)));
                if let Some(id) = loops.innermost(a).filter(|_| loops.is_header(a)) {
                    let ahead = reached(&graph, b.0, Some(a.0));
                    let inside = a == b || latches.iter().any(|latch| ahead[latch.index()]);
                    assert_eq!(loops.contains(id, b), inside, "{graph:?}");
                    assert_eq!(loops.blocks(id).contains(&b), inside);
                }
            }
            assert_eq!(loops.block_depth(a) as usize, loops.iter().filter(|&id| loops.contains(id, a)).count());
            for &b in cfg.successors(a).iter().filter(|&&b| cfg.position(a) < cfg.position(b)) {
                assert!(loops.position(a) < loops.position(b));
            }
        }
    }
}

#[test]
fn order_follows_the_source_and_frequencies_follow_the_weights() {
    let graph = [vec![2, 1], vec![3], vec![3], vec![4], vec![4, 5], vec![3, 6], vec![]];
    let mut analyses = Analyses::default();
    analyses.compute(&graph, |_, edge| [3, 1][edge]);
    assert!(analyses.cfg.order().iter().map(|block| block.0).eq(0..7));
    for (block, expected) in (0..).zip([1.0, 0.25, 0.75, 4.0, 16.0, 4.0, 1.0]) {
        assert!((analyses.frequencies[Block(block)] - expected).abs() < 1e-3, "block {block}");
    }
}

#[test]
fn a_deep_nest_stays_finite() {
    let depth = 100_000;
    let heads = (0..=depth).map(|block| vec![block + 1]);
    let latches = (0..depth).map(|level| vec![depth - level, depth + level + 2]);
    let graph: Vec<_> = heads.chain(latches).chain([vec![]]).collect();
    let mut analyses = Analyses::default();
    analyses.compute(&graph, |_, _| 0);
    assert_eq!(analyses.loops.block_depth(Block(depth)), depth);
    assert!(analyses.frequencies[Block(depth)].is_finite());
}
