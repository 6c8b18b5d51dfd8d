set -e
# A stash is in no reflog once it is cleared, but it is still a merge commit that nothing points to.
stash=$(git fsck --unreachable --no-reflogs | sed -n 's/^unreachable commit //p' | git log --stdin --no-walk --merges --format=%H | tail -n 1)
git worktree add -q -b csv-export .recovery "$stash^"
git -C .recovery stash apply -q "$stash"
git -C .recovery add -A
git -C .recovery commit -qm "Add a header row and a total"
git worktree remove .recovery
