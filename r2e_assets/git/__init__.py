"""Our mirrors of the repositories, and the trees, diffs and packs that come from them."""
