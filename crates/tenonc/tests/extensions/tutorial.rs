//! The manual's commands do what it says.

use crate::support::Folder;

/// Follows a page. A block whose first line is `// NAME` is a file. In a `console` block, a line that starts with `$`
/// is a command, and each line after it is one that the command prints, in order; `...` stands for others.
fn follow(page: &str) -> usize {
    let (folder, mut commands) = (Folder::new(), 0);
    folder.run("ln -s $EXAMPLES examples");
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if let Some(rest) = text.strip_prefix("// ") {
            folder.write(rest.lines().next().unwrap(), text);
        }
        for step in format!("\n{text}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let printed = folder.run(command);
            let mut lines = printed.lines();
            for line in expected.lines().filter(|&line| line.trim() != "...") {
                let is_same = |other: &str| other.split_whitespace().eq(line.split_whitespace());
                assert!(lines.any(is_same), "`{command}` does not print `{line}`, but\n{printed}");
            }
            assert!(
                expected.contains("...") || printed.lines().count() == expected.lines().count(),
                "{command}\n{printed}"
            );
            commands += 1;
        }
    }
    commands
}

#[test]
fn the_tutorial_works() {
    assert!(follow(include_str!("../../../../docs/tutorial.md")) >= 10);
}

#[test]
fn the_guide_to_new_targets_works() {
    assert!(follow(include_str!("../../../../docs/new-target.md")) >= 5);
}

#[test]
fn the_worked_kernel_works() {
    assert!(follow(include_str!("../../../../docs/sim.md")) >= 7);
}
