generators:
  shelf: {type: pattern, format: "{{alpha.length(1)}}-{{numeric.length(3)}}"}
tools:
  findBook:
    description: Find a book by its title.
    inputSchema: {type: object, properties: {title: {type: string}}}
    generate:
      template: {title: "{{input.title}}", place: "Shelf {{generators.shelf}}"}
