use fastrand::Rng;

use super::*;

fn release(build: &str, dependency: Option<(&str, &str)>) -> GoodRelease {
    GoodRelease {
        build: Some(build.into()),
        dependencies: Vec::from_iter(dependency.map(|it| (it.0.into(), it.1.into()))),
        program: Some("crm-bin".into()),
        ..GoodRelease::default()
    }
}

/// Two underscores stand for a space within a word. Pinning again changes nothing.
fn pinned(command: &str, release: &GoodRelease) -> String {
    let words: Vec<_> = command.split(' ').map(|it| it.replace("__", " ")).collect();
    let once = release.command(&Vec::from_iter(words.iter().map(String::as_str)), true);
    let words = || once.iter().flatten().map(String::as_str).collect::<Vec<_>>();
    assert!(once.is_err() || release.command(&words(), true) == once, "{command}");
    once.map_or_else(|reason| reason, |it| it.join(" "))
}

#[test]
fn a_dependency_is_held_beside_a_server_from_git_only_if_that_has_not_moved_too() {
    let (command, moved) =
        ("uvx --from git+https://h/crm crm", release("crm@1+5c", Some(("mcp", "1.9"))));
    assert!(pinned(command, &moved).contains("comes from git"));
    let same = GoodRelease { is_still_running: true, ..moved };
    let words = pinned(command, &same);
    assert!(
        words.contains(" --with mcp==1.9 ") && words.contains("--from git+https://h/crm "),
        "{words}"
    );
}

#[test]
fn each_launcher_is_told_the_release_in_its_own_way() {
    for (command, expected) in [
        ("npx -y crm@latest crm", "npx -y crm@1.0.0 crm"),
        ("cmd /c npx -y crm --port 1", "cmd /c npx -y crm@1.0.0 --port 1"),
        ("pnpm --silent dlx crm@^1", "pnpm --silent dlx crm@1.0.0"),
        ("npx -y -p crm -p typescript own", "npx -y -p crm@1.0.0 -p typescript own"),
        ("npm exec --yes -- crm", "npm exec --yes -- crm@1.0.0"),
        ("bunx --bun crm", "bunx --bun crm@1.0.0"),
        ("deno run -A npm:crm", "deno run -A npm:crm@1.0.0"),
        ("uvx CRM[all]>=1,<3 -v", "uvx CRM[all]==1.0.0 -v"),
        ("uvx --prerelease allow -w crm2 crm@latest", "uvx --prerelease allow -w crm2 crm==1.0.0"),
        ("uv tool run -p3.12 --from=crm own", "uv tool run -p3.12 --from=crm==1.0.0 own"),
        ("uv run --with crm python -m own", "uv run --with crm==1.0.0 python -m own"),
        ("pipx run --spec crm own", "pipx run --spec crm==1.0.0 own"),
        ("op run --env-file=crm -- npx -y crm", "op run --env-file=crm -- npx -y crm@1.0.0"),
        ("wsl.exe -d crm env A=crm uvx crm", "wsl.exe -d crm env A=crm uvx crm==1.0.0"),
        ("bash -lc cd__crm__&&__uvx__'crm>=1'", "bash -lc cd crm && uvx 'crm==1.0.0'"),
        ("npx -y supergateway --stdio uvx__crm", "npx -y supergateway --stdio uvx crm==1.0.0"),
    ] {
        assert_eq!(pinned(command, &release("crm@1.0.0", None)), expected);
    }
}

#[test]
fn a_dependency_is_held_where_the_command_names_it_and_else_added() {
    let (zod, mcp) = (("zod", "3.25.0"), ("mcp", "1.9.0"));
    for (command, dependency, expected) in [
        ("npx -y crm .", zod, "npx -y -p zod@3.25.0 -p crm@1.0.0 crm-bin ."),
        ("npx -y -- crm", zod, "npx -y -p zod@3.25.0 -p crm@1.0.0 -- crm-bin"),
        ("npx -y -p crm own", zod, "npx -y -p zod@3.25.0 -p crm@1.0.0 own"),
        ("uvx crm -v", mcp, "uvx --with mcp==1.9.0 crm==1.0.0 -v"),
        ("uvx -w mcp<3 crm", mcp, "uvx -w mcp==1.9.0 crm==1.0.0"),
        ("uvx --from=crm own", mcp, "uvx --with mcp==1.9.0 --from=crm==1.0.0 own"),
        ("uv run --with mcp[cli] mcp run a.py", mcp, "uv run --with mcp[cli]==1.9.0 mcp run a.py"),
        ("uv run -m own", mcp, "uv run --with mcp==1.9.0 -m own"),
    ] {
        assert_eq!(pinned(command, &release("crm@1.0.0", Some(dependency))), expected);
    }
}

#[test]
fn a_refusal_gives_the_true_reason() {
    let good = release("crm@1.0.0", None);
    let reported = |version: &str| GoodRelease {
        reported_version: Some(version.into()),
        ..GoodRelease::default()
    };
    for (command, release, reason) in [
        ("node crm.js", good.clone(), NOT_FETCHED),
        ("uvx --from /src/crm crm", good.clone(), "comes from a path"),
        ("uvx --from git+https://h/crm crm", good.clone(), "comes from git"),
        ("npx -y crm@acme/fork", good.clone(), "comes from git"),
        ("npx -y crm@npm:other@1", good.clone(), "is not named as a release"),
        ("npx other", good.clone(), "another package, crm"),
        ("uvx --new x crm", release("x@1", None), "--new is no flag of uvx"),
        ("sh -c npx__crm__|__tee", good.clone(), "another command follows it"),
        ("npx__-y__crm", good.clone(), "whole command line"),
        ("npx crm", GoodRelease { ecosystem: Some(Ecosystem::Pypi), ..good }, "not from npm"),
        ("npx crm", release("crm@1;reboot", None), "is none on npm"),
        ("npx crm", reported("npm:other@1.0.0"), "is none on npm"),
        ("npx crm", reported("1.0.0-x.tgz"), "is none on npm"),
        ("npx -p crm -p ts own", reported("1.0.0"), "several packages"),
        ("uvx crm", release("crm@1.0", Some(("helper", "1.0+0f"))), "was not from PyPI"),
        ("uvx -w mcp@git+https://h/mcp crm", release("crm@1", Some(("mcp", "1"))), "from git"),
    ] {
        let said = pinned(command, &release);
        assert!(said.contains(reason), "{command}: {said}");
    }
}

#[test]
fn a_digest_goes_only_to_the_image_that_a_registry_has_it_for() {
    let digest = format!("sha256:{}", "9c".repeat(32));
    let local = GoodRelease { build: Some(digest.clone()), ..GoodRelease::default() };
    let published = GoodRelease {
        ecosystem: Some(Ecosystem::Oci),
        program: Some("acme/crm".into()),
        ..local.clone()
    };
    assert_eq!(
        pinned("docker run -ie acme/crm docker.io/acme/crm:2 go", &published),
        format!("docker run -ie acme/crm docker.io/acme/crm@{digest} go")
    );
    assert!(pinned("docker run -i acme/other", &published).contains("another image, acme/crm"));
    assert!(pinned("docker run -i acme/crm", &local).contains("came from a registry"));
}

/// Each launcher with flags that it has, and whether it is Python's. `{}` is the package.
const LAUNCHERS: [(&str, &[&str], bool); 10] = [
    ("npx FLAGS {}", &["-y", "--registry crm", "--cache=crm", "-q", "--odd crm"], false),
    ("npx FLAGS -p {} -p typescript crm", &["--yes", "--loglevel crm"], false),
    ("npm exec FLAGS -- {}", &["--yes", "--prefix crm"], false),
    ("pnpm FLAGS dlx {}", &["--silent", "--reporter crm", "-C crm"], false),
    ("yarn dlx FLAGS {}", &["-q"], false),
    ("bunx FLAGS {}", &["--bun", "--cwd crm", "--odd"], false),
    ("uvx FLAGS {}", &["-q", "-p crm", "--prerelease crm", "-w pandas", "-P crm", "--odd"], true),
    ("uvx FLAGS --from {} crm", &["--isolated", "-i crm", "--with=pandas>=1"], true),
    ("uv FLAGS tool run {}", &["--directory crm", "-qn", "--color crm"], true),
    ("pipx run FLAGS --spec {} crm", &["--python crm", "--no-cache"], true),
];
const PREFIXES: [&str; 8] = [
    "",
    "",
    "env -u crm A=crm",
    "op run --env-file crm --",
    "wsl.exe -d crm",
    "cmd /c",
    "ssh -i crm crm",
    "vault crm --",
];
/// Each with whether it is the registry's `crm`.
const PACKAGES: [(&str, bool); 13] = [
    ("crm", true),
    ("crm", true),
    ("crm@latest", true),
    ("crm@2.0.0", true),
    ("other", false),
    ("acme/crm", false),
    ("crm@acme/fork", false),
    ("crm@npm:other@1", false),
    ("github:acme/crm", false),
    ("git+https://h/crm@v1", false),
    ("crm@file:../crm", false),
    ("./crm", false),
    ("https://h/crm.tgz", false),
];
const VERSIONS: [&str; 20] = [
    "1.0.0",
    "1.0.0",
    "1.0.0",
    "2025.9.25",
    "1.0.0-rc.1",
    "1.0rc1",
    "latest",
    "npm:other@1.0.0",
    "github:a/b",
    "file:../x",
    "https://h/x.tgz",
    "a/b",
    "1.0.0 -p x",
    "1.0.0;id",
    "1.0.0+0f",
    "1.0.0-a.tgz",
    "^1.0.0",
    "1.*",
    "",
    "1.0.0,other",
];

#[test]
fn whatever_a_server_reports_and_however_it_is_launched_only_its_version_changes() {
    let (dice, mut changed) = (&mut Rng::with_seed(26), 0);
    for _ in 0..20_000 {
        let (form, flags, is_python) = dice.choice(LAUNCHERS).unwrap();
        let (package, is_crm) = dice.choice(PACKAGES).unwrap();
        let flags: Vec<_> = flags.iter().filter(|_| dice.u8(0..3) == 0).copied().collect();
        let form = format!("{} {form} crm --package", dice.choice(PREFIXES).unwrap());
        let form = form.replace("FLAGS", &flags.join(" "));
        let in_shell = dice.u8(0..4) == 0;
        let with = |package: &str| {
            let line = form.replace("{}", package);
            let words = line.split_whitespace().map(String::from).collect::<Vec<_>>();
            if in_shell { vec!["sh".into(), "-c".into(), words.join(" ")] } else { words }
        };
        let (version, is_built) = (dice.choice(VERSIONS).unwrap(), dice.bool());
        let release = GoodRelease {
            build: is_built.then(|| format!("crm@{version}")),
            reported_version: (!is_built).then(|| version.into()),
            ..GoodRelease::default()
        };
        let before = with(package);
        let Ok(after) = release.command(&Vec::from_iter(before.iter().map(String::as_str)), true)
        else {
            continue;
        };
        // With no build in the logs, the package is whichever the command names.
        let name = if package == "other" && !is_built { "other" } else { "crm" };
        let valid = if is_python {
            ["1.0.0", "2025.9.25", "1.0rc1"]
        } else {
            ["1.0.0", "2025.9.25", "1.0.0-rc.1"]
        };
        assert!(
            (is_crm || name == package) && valid.contains(&version),
            "{before:?} became {after:?}"
        );
        assert_eq!(after, with(&format!("{name}{}{version}", if is_python { "==" } else { "@" })));
        changed += 1;
    }
    assert!(changed > 1000, "only {changed} were pinned");
}
