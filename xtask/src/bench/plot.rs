//! Draws compile time against run time, as SVG.

/// A generator at one level. Its times are fractions of `llc -O2`'s.
pub struct Point {
    pub generator: &'static str,
    pub level: u8,
    pub compile_time: f64,
    pub run_time: f64,
}

const LEFT: f64 = 64.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 344.0;
const COMPILE_TIMES: [f64; 8] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0];
const RUN_TIME_STEP: f64 = 0.25;

/// The points of one generator must stand together, lowest level first.
pub fn svg(points: &[Point]) -> String {
    let run_times = || points.iter().map(|point| point.run_time / RUN_TIME_STEP);
    let lowest = (run_times().fold(f64::MAX, f64::min) - 0.5).floor() as i32;
    let highest = (run_times().fold(f64::MIN, f64::max) + 0.5).ceil() as i32;
    let [first, .., last] = COMPILE_TIMES;
    let x = |time: f64| LEFT + (RIGHT - LEFT) * (time / first).log(last / first);
    let y =
        |time: f64| BOTTOM - (BOTTOM - TOP) * (time / RUN_TIME_STEP - f64::from(lowest)) / f64::from(highest - lowest);

    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="13">"#
            .to_owned(),
        "<title>Compile time against run time, for tenonc and llc at each level</title>".to_owned(),
        r#"<rect width="720" height="400" fill="white"/>"#.to_owned(),
    ];
    for time in COMPILE_TIMES {
        parts.push(line([x(time), TOP], [x(time), BOTTOM], "#ddd"));
        parts.push(text([x(time), BOTTOM + 18.0], "middle", "#444", &time.to_string()));
    }
    for time in (lowest..=highest).map(|step| f64::from(step) * RUN_TIME_STEP) {
        parts.push(line([LEFT, y(time)], [RIGHT, y(time)], "#ddd"));
        parts.push(text([LEFT - 8.0, y(time) + 4.0], "end", "#444", &format!("{time:.2}")));
    }
    parts.push(text([LEFT.midpoint(RIGHT), BOTTOM + 44.0], "middle", "#444", "compile time, where llc -O2 is 1"));
    let title = text([-TOP.midpoint(BOTTOM), 18.0], "middle", "#444", "run time, where llc -O2 is 1");
    parts.push(format!(r#"<g transform="rotate(-90)">{title}</g>"#));

    let place = |point: &Point| [x(point.compile_time), y(point.run_time)];
    for (series, color) in points.chunk_by(|a, b| a.generator == b.generator).zip(["#2b6cb0", "#c05621"]) {
        parts.extend(series.windows(2).map(|pair| line(place(&pair[0]), place(&pair[1]), color)));
        for point in series {
            // llc's higher levels nearly coincide, so each label has a side of its own.
            let (anchor, right, down) = match point.level {
                1 => ("end", -8.0, 16.0),
                2 => ("middle", 0.0, 32.0),
                _ => ("start", 8.0, -8.0),
            };
            let ([x, y], label) = (place(point), format!("{} -O{}", point.generator, point.level));
            parts.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4" fill="{color}"/>"#));
            parts.push(text([x + right, y + down], anchor, color, &label));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], color: &str) -> String {
    format!(r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" stroke="{color}"/>"#)
}

fn text([x, y]: [f64; 2], anchor: &str, color: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{color}">{words}</text>"#)
}
