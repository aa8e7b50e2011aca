//! The page that `explain --html` writes, in a browser.

use std::process::Command;
use std::{fs, io};

use tenonc::{Module, Question};

use crate::{options, succeed};

/// Names that would be markup, or end the script, if they were not kept as text.
const SOURCE: &str = r#"
define void @first() { ret void }
define i32 @"</script><b>{{report}}"(ptr %p, i32 %x) {
  %"<img src=x>" = load i32, ptr %p
  %sum = add i32 %"<img src=x>", %x
  ret i32 %sum
}"#;

/// Picks the second function and clicks its load, then leaves what is marked as the page's only content.
const VISITOR: &str = r#"<script>
const after = action => new Promise(done => { addEventListener("hashchange", done, { once: true }); action(); });
const texts = selector => [...document.querySelectorAll(selector)].map(found => found.textContent).join("|");
onload = async () => {
  const select = document.querySelector("select");
  await after(() => { select.selectedIndex = 1; select.dispatchEvent(new Event("change")); });
  await after(() => document.querySelector('#ir .row').click());
  const selectors = ["option", ".chosen", ".linked", '#details'];
  const markup = document.querySelectorAll("b, img").length;
  document.documentElement.textContent = `\nmarkup=${markup}\n` + selectors.map(selector => `${selector}=${texts(selector)}\n`).join("");
};
</script>"#;

#[test]
fn a_click_links_the_two_sides() {
    let (options, folder) = (options(), tempfile::tempdir().unwrap());
    let module = Module::read("odd.ll", SOURCE.into(), &options).unwrap();
    let page = module.explain(&Question::default(), &options, &mut io::stderr()).unwrap().html();
    assert!(!page.contains("http"));
    fs::write(folder.path().join("page.html"), page + VISITOR).unwrap();
    // Chromium's sandbox does not start as root, nor in most containers.
    let flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --virtual-time-budget=5000";
    let arguments = flags.split(' ').chain(["--user-data-dir=profile", "--dump-dom", "page.html"]);
    let seen = succeed(Command::new("chromium").args(arguments).current_dir(&folder));
    let seen = seen.replace("&lt;", "<").replace("&gt;", ">");
    let line = |selector: &str| seen.lines().find_map(|line| line.strip_prefix(selector)).expect(&seen);
    assert_eq!(line("option="), "first|</script><b>{{report}}");
    assert!(line(".chosen=").contains(r#"%"<img src=x>" = load"#), "{seen}");
    assert!(line(".linked=").contains("addl (%rdi)"), "{seen}");
    assert!(line("#details=").contains("read 4 bytes at [rdi]"), "{seen}");
    assert_eq!(line("markup="), "0");
}
