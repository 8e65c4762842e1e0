// The spec's steps, under the names of their groups. Every value is drawn as text.
export default {
  template: `
    <ol class="steps" aria-label="Steps">
      <template v-for="(step, place) in steps" :key="step.path.join('.')" v-memo="[step.detail, step.bad, opens(place)]">
        <li v-if="opens(place)" class="caption" aria-hidden="true">{{ step.group }}</li>
        <li :class="{ bad: step.bad }">
          <button class="grow" @click="$emit('edit', step.path)" :aria-label="'Edit ' + step.path.at(-1)">
            <b>{{ step.path.at(-1) }}</b><span>{{ step.detail }}</span>
          </button>
          <button class="remove" @click="$emit('remove', step.path)" :aria-label="'Remove ' + step.path.at(-1)">×</button>
        </li>
      </template>
    </ol>`,
  props: { content: String },
  emits: ["edit", "remove"],
  computed: { steps: (self) => JSON.parse(self.content) },
  methods: {
    opens(place) {
      return this.steps[place].group !== this.steps[place - 1]?.group;
    },
  },
};
