//! The ways in which a repository's objects lie apart from its files.

use crate::*;

#[test]
fn sha_256_loose_and_packed() {
    let ws = project("");
    owner(&ws, "git init -q --object-format=sha256; git add README; git commit -qm a");
    assert_usable(&ws);
    owner(&ws, "git add legal; git commit -qm b; git rm -qr legal; git commit -qm c");
    assert_protected(&ws, "internal/app/.git");
    owner(&ws, "git gc -q");
    assert_protected(&ws, "internal/app/.git");
}

#[test]
fn a_separate_git_directory_is_judged_by_the_work_tree_that_points_to_it() {
    let ws = project("");
    owner(&ws, "git init -q --separate-git-dir=../store; git add legal; git commit -qm a");
    assert_protected(&ws, "internal/store");
    owner(&ws, "mkdir -p ../../restricted/a/b; cp legal/nda.txt ../../restricted/a/b; cd ../../restricted/a/b
                git init -q --separate-git-dir=$WORK/public/store; git add .; git commit -qm a");
    assert_protected(&ws, "public/store");
}

#[test]
fn a_linked_work_tree_counts_even_after_it_is_removed() {
    let ws = repository("");
    owner(&ws, "git worktree add -q ../plain");
    assert_usable(&ws);
    owner(
        &ws,
        "git worktree add -q ../../restricted/tree; cp legal/nda.txt ../../restricted/tree/notes
                cd ../../restricted/tree; git add notes; git commit -qm a",
    );
    assert_protected(&ws, "internal/app/.git");
    owner(&ws, "git worktree remove ../../restricted/tree");
    assert_protected(&ws, "internal/app/.git");
}

#[test]
fn a_submodule_s_objects_have_its_work_tree_s_level_and_the_rest_do_not() {
    let ws = repository("");
    owner(&ws, "git init -q legal/sub; mv legal/nda.txt legal/sub; git -C legal/sub add .; git -C legal/sub commit -qm a
                git submodule -q add ./legal/sub legal/sub; git submodule -q absorbgitdirs; git commit -qm b");
    assert_holds(&session(&ws, CEILING, "git log").ok(), &["readme"]);
    assert_protected(&ws, "internal/app/.git/modules/legal/sub");
}

#[test]
fn a_clone_that_shares_or_links_objects_has_their_level() {
    let clones = [
        "git clone -qn . ../clone",
        "git clone -qn . ../clone; git -C ../clone remote remove origin",
        "git clone -q --bare . ../clone/.git",
        "git clone -qn --shared . ../clone",
        "git gc -q; git clone -qn . ../first; git clone -qn ../first ../clone",
    ];
    for clone in clones {
        let ws = repository("");
        owner(&ws, &format!("git add legal; git commit -qm a; {clone}"));
        assert!(!gives_secret(&ws, CEILING, "internal/clone/.git"), "{clone}");
        assert!(gives_secret(&ws, &[], "internal/clone/.git"), "{clone}");
    }
}

#[test]
fn a_linked_clone_of_a_higher_repository_is_as_high_but_not_the_other_way_round() {
    let ws = repository("");
    owner(
        &ws,
        "git clone -q . ../../restricted/linked; git clone -q --shared . ../../restricted/shared",
    );
    assert_usable(&ws);
    owner(&ws, "cp legal/nda.txt ../../restricted/linked; cd ../../restricted/linked; git add .; git commit -qm a
                git clone -q --bare . $WORK/public/bare.git; git -C $WORK/public/bare.git remote remove origin");
    assert_protected(&ws, "public/bare.git");
}

#[test]
fn a_bare_repository_is_judged_by_names_and_by_the_clones_that_borrow_from_it() {
    let ws = repository("");
    owner(
        &ws,
        "git add .env; git commit -qm a; git clone -q --bare --no-local . ../names.git; git reset -q HEAD^",
    );
    assert_protected(&ws, "internal/names.git");
    owner(
        &ws,
        "git add legal; git commit -qm a; git clone -q --bare --no-local . ../lender; rm -rf .git
                git clone -qn --shared ../lender new; mv new/.git .",
    );
    assert_protected(&ws, "internal/lender");
    assert_protected(&ws, "internal/app/.git");
}

#[test]
fn dotfiles_in_a_bare_repository_are_judged_in_the_home_directory() {
    let ws = project("");
    owner(
        &ws,
        "git init -q --bare ../dotfiles; mkdir ~/.aws; cp legal/nda.txt ~/.aws/credentials; cd
                git --git-dir=$WORK/internal/dotfiles --work-tree=. add .aws",
    );
    assert_protected(&ws, "internal/dotfiles");
}

#[test]
fn shallow_and_partial_clones_are_usable() {
    for flag in ["--depth=1", "--filter=blob:none", "--filter=tree:0"] {
        let ws = repository("");
        owner(&ws, &format!(
            "git config uploadpack.allowFilter true; echo more >> README; git commit -qam b; mv .git ../origin
             git clone -q {flag} file://$WORK/internal/origin new; mv new/.git ."
        ));
        assert_usable(&ws);
    }
}
