// The grid of decoded rows, with a menu on each column. Every value is drawn as text. Arrow keys move about it.
const template = `
<div class="grid">
  <table role="grid" aria-label="Decoded rows" @keydown="move">
    <thead><tr>
      <th class="number">Row</th>
      <th v-if="page.explain" class="reason">Reason</th>
      <th v-for="(column, x) in columns" :key="column.name" :class="{ changed: column.changed }">
        <button :tabindex="tabIndex(0, x)" @focus="at = [0, x]" @click="toggle(column.name)"
            aria-haspopup="true" :aria-label="'Column ' + column.name">
          <span class="name"><b>{{ column.name }}</b><i v-for="role in column.roles">{{ role }}</i>
            <q-icon name="sym_r_expand_more" /></span>
          <span class="type">{{ column.type }}<span>{{ column.nulls }}</span></span>
          <span class="filled"><span :style="{ width: column.filled + '%' }"></span></span>
          <span class="share" v-for="top in column.commonest.slice(0, 2)" :style="{ '--share': top.share + '%' }">
            <span>{{ top.shown }}</span>{{ top.count }}</span>
          <span class="range">{{ column.range }}</span>
          <q-menu v-if="last === column.name" class="column-menu" :transition-duration="0" auto-close no-parent-event @keydown="moveInMenu"
              :model-value="open === column.name" @update:model-value="open = null">
            <div class="actions" role="menu">
              <div v-for="group in offered(column)" role="group">
                <button v-for="item in group" role="menuitem" @click="$emit('act', column.name, item.id)"
                    :autofocus="item === offered(column)[0][0]">
                  <q-icon :name="'sym_r_' + item.icon" />{{ item.label }}
                  <q-icon v-if="column.roles.includes(item.id)" name="sym_r_check" class="ticked" />
                </button>
              </div>
            </div>
            <div class="profile">
              <b>{{ column.name }}</b><p>{{ column.summary }}</p><p>{{ column.range }}</p>
              <div v-for="top in column.choices" class="value">
                <span class="share" :style="{ '--share': top.share + '%' }"><span>{{ top.shown }}</span>{{ top.count }}</span>
                <button v-for="(icon, verb) in verbs" :title="verb" :aria-label="verb + ' ' + top.shown"
                    @click="$emit('value', column.name, verb, top.place)"><q-icon :name="'sym_r_' + icon" /></button>
              </div>
            </div>
          </q-menu>
        </button>
      </th>
      <th class="rest"></th>
    </tr></thead>
    <tbody>
      <tr v-for="(row, y) in rows" :key="row.index" :class="row.outcome" @click="$emit('open', row.index)"
          @keydown.enter.prevent="$emit('open', row.index)" v-memo="[row, stop[0] === y + 1 && stop[1]]">
        <th class="number" :title="row.reason"><i :aria-label="row.outcome"></i>{{ row.index + 1 }}</th>
        <td v-if="page.explain" class="reason" :title="row.reason">{{ row.reason }}</td>
        <td v-for="(cell, x) in row.cells" :tabindex="tabIndex(y + 1, x)" @focus="at = [y + 1, x]"
            :title="x in row.refused ? row.reason : x in row.before ? 'Was ' + (row.before[x] ?? 'null') : null"
            :class="{ null: cell === null, right: columns[x].numeric, changed: x in row.before, bad: x in row.refused }"
          >{{ (cell ?? row.refused[x] ?? "null").replaceAll("\\n", "↵") }}</td>
        <td class="rest">{{ page.explain ? "" : row.reason }}</td>
      </tr>
    </tbody>
  </table>
</div>`;

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export default {
  template,
  props: { content: String, menu: Array },
  emits: ["act", "value", "open"],
  data: () => ({ at: [0, 0], open: null, last: null, verbs: { "Keep only": "filter_alt", "Filter out": "filter_alt_off", Reject: "block" } }),
  computed: {
    page: (self) => JSON.parse(self.content),
    columns: (self) => self.page.columns,
    rows: (self) => self.page.rows,
    // Only one place in the grid is a tab stop, so that Tab leaves it.
    stop: (self) => [Math.min(self.at[0], self.rows.length), Math.min(self.at[1], self.columns.length - 1)],
  },
  methods: {
    // Only the menu that was opened last exists, since each takes time to draw.
    toggle(name) {
      [this.open, this.last] = [this.open === name ? null : name, name];
    },
    offered(column) {
      const groups = this.menu.map((group) => group.filter((item) => item.needs.every((it) => column.traits.includes(it))));
      return groups.filter((group) => group.length);
    },
    tabIndex(y, x) {
      return y === this.stop[0] && x === this.stop[1] ? 0 : -1;
    },
    move(event) {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      const [y, x] = this.at.map((place, axis) => place + ARROWS[event.key][axis]);
      if (x < 0) return;
      const cell = event.currentTarget.rows[y]?.cells[x + (this.page.explain ? 2 : 1)];
      (cell?.querySelector("button") ?? cell)?.focus();
    },
    moveInMenu(event) {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      const items = [...event.currentTarget.querySelectorAll("button")];
      const [down, right] = ARROWS[event.key];
      items.at((items.indexOf(document.activeElement) + down + right) % items.length).focus();
    },
  },
};
