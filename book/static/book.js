// The widget manager calls MathJax 2's queue, which MathJax 3 lacks. Our widgets hold no maths.
document.addEventListener("DOMContentLoaded", () => {
  if (window.MathJax) window.MathJax.Hub ??= { Queue() {} };
});
