//! Follows the manual's walk through a rare-class detector.

use crate::scratch::Scratch;
use crate::support::fixture;

#[test]
fn the_manuals_walk_goes_as_it_says() {
    let scratch = Scratch::new();
    for file in std::fs::read_dir(fixture("run/detector")).unwrap().map(Result::unwrap) {
        scratch.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    let (mut printed, mut commands) = (String::new(), 0);
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for block in include_str!("../../../docs/detector.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("toml", suite) => scratch.write("suite.toml", suite),
            ("sh", lines) => {
                for line in lines.replace("\\\n", "").lines() {
                    let Some(command) = line.strip_prefix("boardcheck ") else { continue };
                    let status = i32::from(command.ends_with("# exits 1"));
                    printed = words(&scratch.run(command).exits(status).stdout);
                    commands += 1;
                }
            }
            ("text", shown) => {
                for part in shown.lines().flat_map(|line| line.split("...")).map(words) {
                    assert!(printed.contains(&part), "no {part:?} in:\n{printed}");
                }
            }
            _ => {}
        }
    }
    assert!(commands >= 5);
}
