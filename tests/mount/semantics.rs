//! Runs the examples in docs/semantics.md, each in a fresh workspace under that page's policy.

use crate::common::*;

const PAGE: &str = include_str!("../../docs/semantics.md");

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_examples_print_what_the_page_says() {
    let examples = blocks("console");
    assert!(examples.len() > 5);
    for example in examples {
        let ws = Workspace::new();
        ws.write_policy(blocks("yaml")[0]);
        let _m = ws.mount_over("default");
        let mut script = format!("exec 2>&1; cd work\n{}", blocks("sh")[0]);
        for command in example.lines().filter_map(|line| line.strip_prefix("$ ")) {
            script += &format!("echo '$ {}'\n{command}\n", command.replace('\'', r"'\''"));
        }
        let printed = ws.command("bash").args(["-c", &script]).env("LC_ALL", "C").outcome().stdout;
        // An interactive shell gives no line numbers.
        let plain = |line: &str| match line
            .strip_prefix("bash: line ")
            .and_then(|rest| rest.split_once(": "))
        {
            Some((_, message)) => format!("bash: {message}\n"),
            None => format!("{line}\n"),
        };
        let printed: String = printed.lines().map(plain).collect();
        assert!(printed == example, "the page says:\n{example}\nbut it printed:\n{printed}");
    }
}
