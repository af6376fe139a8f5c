//! Types the commands of docs/guide.md at a terminal, in a fresh home, and compares what appears with the page.

use crate::allow::assert_has;
use crate::common::{Owner, PROMPT, Workspace, binary};
use crate::forge::{Forge, SIGN_BY_SSH};
use crate::tls::{Authority, response};
use crate::world::in_world;
use crate::{APP, Home, registry};

const PAGE: &str = include_str!("../../docs/guide.md");
/// How each of taintfs's questions ends. On the page, the answer follows.
const QUESTIONS: [&str; 3] = ["Level [INTERNAL]:", "Directory:", "[y/N]"];
const KEY: &str = "sk-ant-api03-KEY-MARK";

/// It asks its model, and adds a dependency.
const AGENT: &str = r#"curl -fsS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" \
    -H 'content-type: application/json' \
    -d '{"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "'"$(cat app.py)"'"}]}'
echo greeting >> requirements.txt"#;

const PROJECTS: &str = r"
git config --global user.name You; git config --global user.email you@example.org
sed -i 's/^Host work/Host github.com/' .ssh/config
mkdir -p clients/globex/site oss/tool; git init -q clients/globex/site; git init -q oss/tool
git clone -q git@github.com:acme/app.git clients/acme/app; cd clients/acme/app
mkdir scripts; printf '#!/bin/sh\npython3 -m unittest\n' > scripts/pre-commit
echo ACME-MARK > app.py; : > requirements.txt; echo .venv > .gitignore
git add -A; git commit -qm second; /usr/bin/python3 -m venv .venv";

/// A command of the page, and the lines below it.
struct Step {
    command: &'static str,
    shown: Vec<&'static str>,
}

fn steps() -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in PAGE.split("```").skip(1).step_by(2) {
        for line in block.strip_prefix("console\n").expect("every block is run").lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step { command, shown: Vec::new() }),
                None => steps.last_mut().unwrap().shown.push(line),
            }
        }
    }
    steps
}

/// The text without its colours, its layout, and the digits that make a session's name unique.
fn plain(text: &str) -> String {
    let text = anstream::adapter::strip_str(text).to_string();
    let without_digits = |word: &str| match word.rsplit_once('-') {
        Some((name, digits)) if digits.len() == 6 && u32::from_str_radix(digits, 16).is_ok() => {
            name.to_owned()
        }
        _ => word.to_owned(),
    };
    Vec::from_iter(text.split_whitespace().map(without_digits)).join(" ")
}

/// Whether `seen` is all of `shown`, in which `...` stands for any text.
fn is_shown_by(seen: &str, shown: &str) -> bool {
    let (seen, shown) = (format!("^{}$", plain(seen)), format!("^{}$", plain(shown)));
    let mut parts = shown.split("...").map(str::trim);
    parts.try_fold(seen.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

/// Types the command and its answers. It must fail if the page shows a refusal, and else succeed.
fn follow(Step { command, shown }: &Step, owner: &mut Owner, home: &str) {
    owner.enter(command);
    let mut seen = String::new();
    for line in shown {
        if let Some((end, (_, answer))) =
            QUESTIONS.iter().find_map(|end| Some((end, line.split_once(end)?)))
        {
            seen += &format!("{}{end}{answer}\n", owner.expect(&format!("{end} ")));
            owner.enter(answer.trim());
        }
    }
    let (seen, shown) =
        ((seen + &owner.expect(PROMPT)).replace(home, "/home/you"), shown.join("\n"));
    assert!(
        shown.is_empty() || is_shown_by(&seen, &shown),
        "$ {command}\n{seen}\nThe page has:\n{shown}"
    );
    let has_failed = owner.output("echo $?").trim() != "0";
    assert_eq!(has_failed, shown.contains("taintfs: refused"), "$ {command}\n{seen}");
}

/// A home with the page's projects and no policy. `cargo` there installs the taintfs under test.
fn fresh_home() -> (Home, Forge) {
    let mut home = Home(Workspace::new());
    let forge = Forge::start(&mut home.0);
    forge.create("acme/app");
    home.outside("", PROJECTS).ok();
    home.outside("", SIGN_BY_SSH).ok();
    let install = format!("ln -s '{}' ~/.cargo/bin/taintfs", binary().display());
    for (name, script) in [("sudo", ""), ("cargo", &install), ("claude", AGENT)] {
        home.write(&format!(".cargo/bin/{name}"), &format!("#!/bin/sh -e\n{script}\n"));
    }
    home.outside("", "chmod +x .cargo/bin/*").ok();
    home.0.set_env("PATH", format!("{}:/usr/bin:/bin", home.path(".cargo/bin").display()));
    home.0.set_env("ANTHROPIC_API_KEY", KEY);
    home.0.unset_env("TAINTFS_CONFIG");
    (home, forge)
}

#[test]
fn the_guide_works_as_it_is_written() {
    in_world(|world| {
        let (mut home, forge) = fresh_home();
        let authority = Authority::trusted_by(&mut home.0);
        registry::serve(&home.0, &authority);
        let sites = ["api.anthropic.com", "docs.python.org", "example.org"];
        let web = authority.answer(world.https, &sites, |_| response("200 OK", "{}\n"));

        let mut owner = Owner::new(&home.0);
        for step in steps() {
            follow(&step, &mut owner, home.0.home().to_str().unwrap());
        }

        let web = web.text();
        assert!(web.contains("ACME-MARK") && web.contains(KEY), "{web}");
        assert_eq!(web.matches("GET /3/ ").count(), 1, "{web}");
        assert_eq!(home.outside(APP, ".venv/bin/python -c 'import greeting'").ok(), "hello\n");
        assert_eq!(forge.subjects("acme/app"), "Add a dependency second first");
        home.outside(APP, "git verify-commit origin/main").ok();
        assert_has(&home.read(&format!("{APP}/.git/hooks/pre-commit")), "unittest");
        assert_has(&home.read("clients/acme/report.html"), "app.py");
    });
}

#[test]
fn output_that_differs_from_the_page_is_noticed() {
    assert!(is_shown_by(
        "\x1b[1min\x1b[0m  app-0a1b2c\r\nmore\r\nend\r\n",
        "in app-3fa9c1\n...\nend"
    ));
    for seen in ["a", "b a", "first a b", "a b last"] {
        assert!(!is_shown_by(seen, "a ... b"), "{seen}");
    }
}
