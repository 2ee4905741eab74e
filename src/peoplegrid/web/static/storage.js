// The browser's storage, which keeps the user's work over a reload.

const VERSION = 2; // raise it when a question changes its form, and earlier work is discarded
/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** Whether the last attempt to use it worked. It may be full or turned off. */
export let isSaved = true;

/**
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest} use
 */
export async function inStorage(mode, use) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("peoplegrid", VERSION);
    opening.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion) opening.result.deleteObjectStore("work");
      opening.result.createObjectStore("work");
    };
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = opening.onblocked = reject;
  });
  try {
    const transaction = (await database).transaction("work", mode);
    const request = use(transaction.objectStore("work"));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
    isSaved = true;
    return request.result;
  } catch {
    isSaved = false;
  }
}
