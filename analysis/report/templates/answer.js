// Copying a command. A page that is served without HTTPS has no `navigator.clipboard`.
for (const button of document.querySelectorAll(".command button")) {
  button.addEventListener("click", async () => {
    const command = button.previousElementSibling;
    let copied = true;
    try {
      await navigator.clipboard.writeText(command.textContent);
    } catch {
      getSelection().selectAllChildren(command);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// A sweep that is killed outright cannot rewrite its page, so the page goes by the clock.
for (const notice of document.querySelectorAll("[data-overdue]")) {
  const isOverdue = Date.now() > Date.parse(notice.dataset.overdue);
  notice.querySelector(".in-time").hidden = isOverdue;
  notice.querySelector(".overdue").hidden = !isOverdue;
}
