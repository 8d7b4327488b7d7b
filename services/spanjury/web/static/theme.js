// Runs before the first paint, so that a page never flashes in the other theme.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
