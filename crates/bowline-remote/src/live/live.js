// Keeps the audit page current. The server draws it, and has escaped all that came from the run.

const main = document.querySelector("main");
const connection = document.createElement("p");
connection.id = "connection";
connection.setAttribute("role", "status");
document.body.prepend(connection);

function say(text, tone) {
  connection.textContent = text;
  connection.className = `verdict ${tone}`;
}

function show(markup) {
  const sideways = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  main.innerHTML = markup;
  main.querySelectorAll(".scroll").forEach((box, index) => {
    box.scrollLeft = sideways[index] ?? 0;
  });
  document.title = main.querySelector("h1").textContent;
}

function connect() {
  const pages = new EventSource(`/page${location.search}`);
  pages.onopen = () => say("Live", "running");
  pages.onmessage = (message) => show(JSON.parse(message.data));
  pages.addEventListener("end", () => {
    pages.close();
    say("Ended", "planned");
  });
  pages.onerror = () => {
    say("Reconnecting…", "interrupted");
    // A browser tries again by itself, unless it was refused.
    if (pages.readyState === EventSource.CLOSED) {
      setTimeout(connect, 3000);
    }
  };
}

connect();
