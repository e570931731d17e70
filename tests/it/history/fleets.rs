//! Which hosts belong together.

use std::fs;

use confgap::history::default_fleet;

use super::*;

fn name_of(path: PathBuf) -> String {
    default_fleet(&[path.to_string_lossy().into_owned()])
}

#[test]
fn two_inventories_with_a_web01_do_not_mix() {
    let home = Home::new();
    let [prod, staging] = ["prod.ini", "staging.ini"].map(|name| {
        fs::write(home.dir().join(name), "web01\n").unwrap();
        name_of(home.dir().join(name))
    });
    home.add(
        pass(
            1.,
            [host("web01", [stale("nginx", "a", 0.5)]), host("db01", [])],
        )
        .of(&prod),
    );
    home.add(pass(2., [host("web01", [clean("nginx")])]).of(&staging));
    assert_eq!(home.windows("-i ./prod.ini"), ["web01 a 0.5 - -"]);
    assert_eq!(home.windows("-i staging.ini"), [""; 0]);
    assert_eq!(home.report(&format!("--fleet {prod}")).0, 2);
    home.run("report").is_refused(&format!("--fleet {staging}"));
    home.run("explain web01").is_refused("several fleets");
    home.run("explain db01").says(3, &["prod.ini"]);
    home.run("report --fleet prd")
        .says(3, &["no scan of this fleet", "prod.ini"]);
    fs::write(home.dir().join("confgap.yml"), format!("fleet: {prod}\n")).unwrap();
    assert_eq!(home.report("").0, 2);
}

#[test]
fn a_tracked_inventory_has_one_name_in_every_checkout() {
    let home = Home::new();
    let script = "set -e; git init -q first; cd first; mkdir inv; echo web01 > inv/prod.ini
        git add inv; git -c user.name=t -c user.email=t@example.org commit -qm hosts
        cd ..; git clone -q first second; git clone -q first third; ln -s second/inv link
        git -C second remote set-url origin git@git.example.org:ops/infra.git
        git -C third remote set-url origin https://ci:token@git.example.org/ops/infra
        git clone -q first local; touch second/mine.ini third/mine.ini";
    Ran::of(home.command("sh").args(["-c", script])).says(0, &[]);
    let name = |path: &str| name_of(home.dir().join(path));
    for path in [
        "second/inv/prod.ini",
        "third/inv/../inv/prod.ini",
        "link/prod.ini",
    ] {
        assert_eq!(name(path), "git.example.org/ops/infra/inv/prod.ini");
    }
    assert_eq!(name("third/inv/"), "git.example.org/ops/infra/inv");
    assert_eq!(name("local/inv/prod.ini"), name("first/inv/prod.ini"));
    assert_ne!(name("second/mine.ini"), name("third/mine.ini"));
}

#[test]
fn the_order_of_sources_does_not_matter() {
    let name = |sources: &[&str]| default_fleet(&Vec::from_iter(sources.iter().map(|&s| s.into())));
    assert_eq!(name(&["/a", "web2, web1"]), name(&["web1,web2,", "/a"]));
    assert!(name(&[]).starts_with("local:"));
}
