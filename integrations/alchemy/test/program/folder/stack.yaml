name: folder
releases:
  - name: from-folder
    chart: ../chart
    inputs: {value: "secret://alchemy/PASSWORD", text: folder}
